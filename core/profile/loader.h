// Turning a .cprof file into a profile, in two passes. The first reads all but stacks and samples, and counts each
// thread's samples. The second then knows every symbol and page, and puts each sample straight in its place.
#pragma once
#include "profile/builder.h"

typedef CP_ARRAY(uint32_t) cp_indices;

typedef struct {
    uint32_t process; // the current one, or CP_NONE
    uint64_t start, latest, progress, own_cpu, last_pause;
    bool settled;
    bool torn;                            // its chunk's beginning is lost
    cp_indices functions, frames, stacks; // of its chunk, as indices in the profile
} cp_loaded_stream;

typedef struct {
    uint32_t last_stream, main_thread; // or CP_NONE

    uint64_t paused_since[2]; // everything, and sampling; 0 while not paused
    uint32_t index;           // in the profile, or CP_NONE when it ended before the window
} cp_loaded_process;

// A thread as one stream knows it.
typedef struct {
    cp_profile_thread row;
    uint32_t stream;
    uint32_t index; // in the profile, or CP_NONE when it ended before the window
    bool finished;  // by itself, before its stream stopped
    cp_profile_sample last;
} cp_loaded_thread;

typedef struct {
    cp_profile_marker row; // with the index of a cp_loaded_thread
    uint64_t id, page_id, type_id;
    uint32_t stream;
} cp_loaded_marker;

typedef struct {
    uint64_t key, start;
    uint32_t page;
} cp_page_key;

typedef struct {
    cp_builder builder;
    cprof_profile *profile;
    uint32_t stream; // the current one, or CP_NONE
    CP_ARRAY(cp_loaded_stream) streams;
    CP_ARRAY(cp_loaded_process) processes; // beside profile->processes
    CP_ARRAY(cp_loaded_thread) threads;
    CP_ARRAY(cp_loaded_marker) markers;
    CP_ARRAY(cp_page_key) page_keys;
    CP_ARRAY(cp_record) exits;
    CP_ARRAY(struct cp_loaded_problem {
        uint64_t pid;
        cp_string text;
        bool note;
    })
    problems;
    cp_map stream_ids, process_ids, thread_ids, module_ids, type_ids, page_ids, symbols, open_spans, marker_stacks;
    uint64_t window_start, pages_cleared;
    uint64_t rows, most_rows; // made so far and allowed, against files that expand without bound
    uint64_t malformed, damaged;
    bool has_recording, has_end, saved, truncated;
} cp_loader;

// Stacks count for less, since a deep recursion makes many from few bytes.
static inline bool cp_loader_goes_on(const cp_loader *loader) {
    return !loader->builder.failed && loader->rows + loader->profile->recorded_stacks.count / 4 <= loader->most_rows;
}
static inline cp_loaded_stream *cp_current_stream(cp_loader *loader) { return &loader->streams.items[loader->stream]; }
// The cp_loaded_thread with this id in the current stream, made if it is new. CP_NONE without memory.
uint32_t cp_load_thread(cp_loader *loader, uint64_t id);

// The first pass, and what comes between the passes.
void cp_load_process(cp_loader *loader, const cp_record *record);
void cp_load_thread_record(cp_loader *loader, const cp_record *record);
void cp_load_switch(cp_loader *loader, const cp_record *record);
void cp_load_progress(cp_loader *loader, const cp_record *record);
void cp_load_marker_type(cp_loader *loader, const cp_record *record);
void cp_load_markers(cp_loader *loader, const cp_record *record);
void cp_load_module(cp_loader *loader, const cp_record *record);
void cp_load_symbol(cp_loader *loader, const cp_record *record);
void cp_count_samples(cp_loader *loader, const cp_record *record);
void cp_meet_traced_thread(cp_loader *loader, const cp_record *record);
void cp_place_threads(cp_loader *loader);
void cp_place_pages(cp_loader *loader);

// The second pass, and what comes after.
void cp_load_function(cp_loader *loader, const cp_record *record);
void cp_load_frame(cp_loader *loader, const cp_record *record);
void cp_load_stacks(cp_loader *loader, const cp_record *record);
void cp_load_samples(cp_loader *loader, const cp_record *record);
void cp_load_marker_stack(cp_loader *loader, const cp_record *record);
void cp_load_calls(cp_loader *loader, const cp_record *record);
void cp_settle_samples(cp_loader *loader);
void cp_place_markers(cp_loader *loader);
void cp_describe_problems(cp_loader *loader);
void cp_drop_early_processes(cp_loader *loader);

// The profile's index for a stack of the current chunk.
uint32_t cp_chunk_stack(cp_loader *loader, uint64_t number);
// The page that had this id at that time, or CP_NONE.
uint32_t cp_find_page(const cp_loader *loader, uint32_t stream, uint64_t id, uint64_t time);
