#include "profile/builder.h"

#include "base/error.h"
#include "profile/shown.h"
#include "profile/text.h"

#include <time.h>

enum { STRING_BLOCK = 64 << 10 };

void *cp_zeroed(bool *failed, size_t count, size_t item_size) {
    void *items = calloc(count + 1, item_size);
    if (!items) *failed = true;
    return items;
}

uint32_t cp_number_for(bool *failed, cp_map *map, uint64_t key, size_t next) {
    uint64_t found = cp_map_get(map, key);
    if (found) return (uint32_t)(found - 1);
    if (next >= CP_NONE || !cp_map_put(map, key, next + 1)) *failed = true;
    return (uint32_t)next;
}

#define INTERN(builder, map, key, array, ...)                                                                          \
    ({                                                                                                                 \
        uint32_t index_ = cp_number_for(&(builder)->failed, &(builder)->map, key, (array)->count);                     \
        if (index_ == (array)->count) CP_ADD(builder, array, __VA_ARGS__);                                             \
        (builder)->failed ? 0 : index_;                                                                                \
    })

cprof_status cp_builder_open(cp_builder *builder) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    cprof_profile *profile = calloc(1, sizeof *profile);
    *builder = (cp_builder){.profile = profile, .salt = cp_mix((uintptr_t)profile, (uint64_t)now.tv_nsec)};
    cp_profile_stack empty = {0, CP_NONE, 0};
    if (profile && CP_PUSH(&profile->strings, (cp_text){"", 0}) && CP_PUSH(&profile->stacks, empty) &&
        CP_PUSH(&profile->recorded_stacks, empty))
        return CPROF_OK;
    cp_builder_abandon(builder);
    return cp_out_of_memory();
}

void cp_builder_abandon(cp_builder *builder) {
    cp_map *maps[] = {&builder->strings, &builder->modules,      &builder->functions, &builder->frames,
                      &builder->stacks,  &builder->marker_types, &builder->flows,     &builder->lines};
    for (size_t i = 0; i < CP_COUNT(maps); i++) cp_map_free(maps[i]);
    free(builder->flow_ids.items);
    cprof_profile_destroy(builder->profile);
    *builder = (cp_builder){0};
}

void cprof_profile_destroy(cprof_profile *profile) {
    if (!profile) return;
    for (size_t i = 0; i < profile->string_blocks.count; i++) free(profile->string_blocks.items[i]);
    void *arrays[] = {profile->strings.items,      profile->modules.items, profile->functions.items,
                      profile->frames.items,       profile->stacks.items,  profile->recorded_stacks.items,
                      profile->processes.items,    profile->threads.items, profile->samples.items,
                      profile->markers.items,      profile->pages.items,   profile->fields.items,
                      profile->marker_types.items, profile->flows.items,   profile->flow_members.items,
                      profile->counters.items,     profile->calls.items,   profile->pauses.items,
                      profile->problems.items,     profile->notes.items,   profile->string_blocks.items};
    for (size_t i = 0; i < CP_COUNT(arrays); i++) free(arrays[i]);
    free(profile);
}

static cp_text keep_text(cp_builder *builder, cp_text text) {
    if (builder->block_left <= text.size) {
        size_t size = CP_MAX(text.size + 1, STRING_BLOCK);
        char *block = malloc(size);
        if (!block || !CP_PUSH(&builder->profile->string_blocks, block)) {
            free(block);
            builder->failed = true;
            return (cp_text){"", 0};
        }
        builder->block = block;
        builder->block_left = size;
    }
    char *copy = memcpy(builder->block, text.data, text.size);
    copy[text.size] = 0;
    builder->block += text.size + 1;
    builder->block_left -= text.size + 1;
    return (cp_text){copy, text.size};
}

cp_string cp_build_string(cp_builder *builder, cp_text text) {
    if (!text.size || builder->failed) return 0;
    uint64_t key = cp_hash(builder->salt, text.data, text.size);
    for (uint64_t found; (found = cp_map_get(&builder->strings, key)); key++)
        if (cp_text_equal(builder->profile->strings.items[found - 1], text)) return (cp_string)(found - 1);
    if (cp_is_utf8(text)) return INTERN(builder, strings, key, &builder->profile->strings, keep_text(builder, text));
    cp_bytes valid = {0};
    cp_add_as_utf8(&valid, text);
    builder->failed |= valid.failed;
    cp_string string = cp_build_string(builder, cp_bytes_view(&valid));
    cp_bytes_free(&valid);
    return string;
}

uint32_t cp_build_module(cp_builder *builder, cp_text path, cp_text build_id_hex) {
    cp_profile_module module = {.path = cp_build_string(builder, path),
                                .build_id = cp_build_string(builder, build_id_hex)};
    module.name = cp_build_string(builder, cp_text_of(cp_base_name(cp_profile_string(builder->profile, module.path))));
    uint64_t key = cp_builder_key(builder, module.path, module.build_id);
    return INTERN(builder, modules, key, &builder->profile->modules, module);
}

uint32_t cp_build_function(cp_builder *builder, cp_profile_function function) {
    function.flags &= CP_FUNCTION_PLUMBING | CP_FUNCTION_SCRIPT_CALLED;
    if (cp_is_library_code(builder->profile, &function)) function.flags |= CP_FUNCTION_LIBRARY;
    uint64_t key = cp_hash(builder->salt, &function, sizeof function);
    return INTERN(builder, functions, key, &builder->profile->functions, function);
}

uint32_t cp_build_frame(cp_builder *builder, uint32_t function, uint32_t line) {
    uint64_t key = cp_mix(builder->salt, (uint64_t)function << 32 | line);
    return INTERN(builder, frames, key, &builder->profile->frames, (cp_profile_frame){function, line});
}

uint32_t cp_build_invented_frame(cp_builder *builder, const char *name) {
    cp_profile_function function = {
        .name = cp_build_string(builder, cp_text_of(name)), .module = CP_NONE, .kind = CP_FRAME_INVENTED};
    return cp_build_frame(builder, cp_build_function(builder, function), 0);
}

uint32_t cp_build_stack(cp_builder *builder, cp_profile_stacks *stacks, uint32_t parent, uint32_t frame) {
    uint64_t key = cp_mix(builder->salt + (stacks == &builder->profile->stacks), (uint64_t)parent << 32 | frame);
    cp_profile_stack stack = {parent, frame, stacks->items[parent].depth + 1};
    return INTERN(builder, stacks, key, stacks, stack);
}

uint32_t cp_build_marker_type(cp_builder *builder, cp_profile_marker_type type) {
    cprof_profile *profile = builder->profile;
    uint64_t key = cp_builder_key(builder, type.name, type.label);
    for (size_t i = type.first_field; i < profile->fields.count; i++)
        key = cp_mix(key, (uint64_t)profile->fields.items[i].key << 8 | profile->fields.items[i].type);
    if (cp_map_get(&builder->marker_types, key)) profile->fields.count = type.first_field;
    return INTERN(builder, marker_types, key, &profile->marker_types, type);
}

uint32_t cp_build_flow(cp_builder *builder, uint64_t id) {
    return id ? INTERN(builder, flows, cp_mix(builder->salt, id), &builder->flow_ids, id) : CP_NONE;
}

void cp_build_line(cp_builder *builder, bool note, cp_bytes *line) {
    builder->failed |= line->failed;
    cp_string text = cp_build_string(builder, cp_bytes_view(line));
    cp_bytes_free(line);
    if (!text || cp_map_get(&builder->lines, text)) return;
    builder->failed |= !cp_map_put(&builder->lines, text, 1);
    if (note)
        CP_ADD(builder, &builder->profile->notes, text);
    else
        CP_ADD(builder, &builder->profile->problems, text);
}

bool cp_clip_sample(const cp_profile_thread *thread, cp_profile_sample *sample, uint64_t from, uint64_t to) {
    uint64_t start = cp_sample_start(thread, sample);
    if (start >= from && sample->time <= to) return sample->time > from || !from;
    if (sample->time <= from || start >= to || from >= to) return false;
    sample->time = CP_MIN(sample->time, to);
    uint64_t wall = sample->time - CP_MAX(start, from);
    sample->cpu = cp_whole_microseconds((uint64_t)((unsigned __int128)sample->cpu * wall / sample->wall));
    sample->wall = wall;
    return true;
}

bool cp_clip_marker(cp_profile_marker *marker, uint64_t from, uint64_t to) {
    if (marker->end < from || marker->start > to) return false;
    if (marker->start < from || marker->end > to) marker->flags |= CP_MARKER_CUT;
    if (marker->start < from) marker->recorded_stack = 0; // it was taken at the start
    marker->start = CP_MAX(marker->start, from);
    marker->end = CP_MIN(marker->end, to);
    return true;
}
