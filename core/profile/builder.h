// Making a profile, for loading, filtering and merging: add rows, then finish.
// A builder that ran out of memory stays failed and gives index 0, so callers check once, by finishing.
#pragma once
#include "base/map.h"
#include "profile/profile.h"

#include <stdlib.h>

// Later times are refused, so that sums and differences of them are safe. It is 36 years.
#define CP_TIME_LIMIT (UINT64_C(1) << 60)
enum { CP_STACK_DEPTH_LIMIT = 1 << 14, CP_PAGE_DEPTH_LIMIT = 64 };

typedef struct {
    cprof_profile *profile;
    uint64_t salt; // random, so that no file can be made to collide in the maps
    cp_map strings, modules, functions, frames, stacks, marker_types, flows, lines;
    CP_ARRAY(uint64_t) flow_ids;
    char *block; // the free part of the newest string block
    size_t block_left;
    bool failed;
} cp_builder;

// Appends to an array, or fails `owner`, which is anything with a `failed` flag.
#define CP_ADD(owner, array, ...) (CP_PUSH(array, __VA_ARGS__) || ((owner)->failed = true, false))
// Zeroed room for `count` items, or NULL and `*failed`.
void *cp_zeroed(bool *failed, size_t count, size_t item_size);
// The number, from 0, that `map` has for `key`. A new key gets `next`.
uint32_t cp_number_for(bool *failed, cp_map *map, uint64_t key, size_t next);
static inline int cp_compare(uint64_t a, uint64_t b) { return (a > b) - (a < b); }
#define CP_SORT(array, compare)                                                                                        \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare) : (void)0)

cprof_status cp_builder_open(cp_builder *builder);
void cp_builder_abandon(cp_builder *builder);
static inline uint64_t cp_builder_key(const cp_builder *builder, uint64_t a, uint64_t b) {
    return cp_mix(cp_mix(builder->salt, a), b);
}

// Each gives the index of an equal row, adding it if it is new. Bytes that are not UTF-8 become U+FFFD.
cp_string cp_build_string(cp_builder *builder, cp_text text);
uint32_t cp_build_module(cp_builder *builder, cp_text path, cp_text build_id_hex);
uint32_t cp_build_function(cp_builder *builder, cp_profile_function function);
uint32_t cp_build_frame(cp_builder *builder, uint32_t function, uint32_t line);
uint32_t cp_build_invented_frame(cp_builder *builder, const char *name);
uint32_t cp_build_stack(cp_builder *builder, cp_profile_stacks *stacks, uint32_t parent, uint32_t frame);
// The type's fields are the last of profile->fields.
uint32_t cp_build_marker_type(cp_builder *builder, cp_profile_marker_type type);
// What a marker's `flow` or `end_flow` holds until the finish; CP_NONE for id 0.
uint32_t cp_build_flow(cp_builder *builder, uint64_t id);
// Adds a line to the notes or the problems, unless it is there already, and frees `line`.
void cp_build_line(cp_builder *builder, bool note, cp_bytes *line);

// Threads must be in order of process, each with its samples. This orders the rest, joins the flows, derives the shown
// stacks and the sums, and widens every start and end to cover its contents. It closes the builder.
cprof_status cp_builder_finish(cp_builder *builder, cprof_profile **profile);

// The part of a sample of that thread between two times, which are whole microseconds. False if there is none.
bool cp_clip_sample(const cp_profile_thread *thread, cp_profile_sample *sample, uint64_t from, uint64_t to);
bool cp_clip_marker(cp_profile_marker *marker, uint64_t from, uint64_t to);
static inline uint64_t cp_clamp(uint64_t value, uint64_t least, uint64_t most) {
    return value < least ? least : CP_MIN(value, most);
}
static inline uint64_t cp_whole_microseconds(uint64_t ns) { return ns - ns % CP_MICROSECOND; }
