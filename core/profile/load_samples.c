// Loading functions, stacks, samples and traced calls.
#include "profile/loader.h"
#include "profile/shown.h"

#include <ctype.h>
#include <inttypes.h>

void cp_load_module(cp_loader *loader, const cp_record *record) {
    cp_builder *builder = &loader->builder;
    uint64_t key = cp_builder_key(builder, 0, record->module.key);
    if (cp_map_get(&loader->module_ids, key)) return;
    cp_bytes hex = {0};
    for (size_t i = 0; i < CP_MIN(record->module.build_id.size, 256); i++)
        cp_bytes_printf(&hex, "%02x", (uint8_t)record->module.build_id.data[i]);
    builder->failed |= hex.failed;
    loader->rows++;
    uint32_t module = cp_build_module(builder, record->module.path, cp_bytes_view(&hex));
    cp_number_for(&builder->failed, &loader->module_ids, key, module);
    cp_bytes_free(&hex);
}

// Compilers split and clone functions, as in "f.part.0.cold", "f(int) [clone .isra.0]" and "f@@GLIBC_2.34".
static cp_text without_suffixes(cp_text name) {
    static const char *const marks[] = {" [clone .",  "@",     ".cold", ".lto_priv",   ".part",  ".isra",
                                        ".constprop", ".llvm", ".warm", ".localalias", ".__uniq"};
    for (size_t i = 0; i < CP_COUNT(marks); i++) {
        size_t size = strlen(marks[i]);
        const char *found = memmem(name.data, name.size, marks[i], size);
        if (!found || found == name.data) continue;
        bool whole_word = found + size == name.data + name.size || !isalnum((unsigned char)found[size]);
        if (*marks[i] != '.' || whole_word) name.size = (size_t)(found - name.data);
    }
    return name;
}

void cp_load_symbol(cp_loader *loader, const cp_record *record) {
    cp_builder *builder = &loader->builder;
    cp_string name = cp_build_string(builder, without_suffixes(record->symbol.name));
    uint64_t key = cp_builder_key(builder, record->symbol.module, record->symbol.offset);
    loader->rows++;
    if (name && !cp_map_put(&loader->symbols, key, name)) builder->failed = true;
}

static cp_string native_name(cp_loader *loader, const cp_record *record, uint32_t module) {
    cp_builder *builder = &loader->builder;
    uint64_t symbol =
        cp_map_get(&loader->symbols, cp_builder_key(builder, record->function.module, record->function.offset));
    if (symbol) return (cp_string)symbol;
    const cprof_profile *profile = loader->profile;
    cp_bytes name = {0};
    cp_bytes_printf(&name, "%.255s+0x%" PRIx64,
                    module == CP_NONE ? "unknown" : cp_profile_string(profile, profile->modules.items[module].name),
                    record->function.offset);
    builder->failed |= name.failed;
    cp_string string = cp_build_string(builder, cp_bytes_view(&name));
    cp_bytes_free(&name);
    return string;
}

void cp_load_function(cp_loader *loader, const cp_record *record) {
    cp_builder *builder = &loader->builder;
    cp_profile_function function = {
        .name = cp_build_string(builder, record->function.name),
        .file = cp_build_string(builder, record->function.file),
        .first_line = (uint32_t)record->function.first_line,
        .module = (uint32_t)cp_map_get(&loader->module_ids, cp_builder_key(builder, 0, record->function.module)) - 1,
        .kind = (uint32_t)CP_MIN(record->function.kind, CP_FRAME_INVENTED),
        .flags = (uint32_t)record->function.flags};
    if (function.kind == CP_FRAME_NATIVE && !function.name)
        function.name = native_name(loader, record, function.module);
    if (function.module != CP_NONE && !function.file)
        function.file = loader->profile->modules.items[function.module].path;
    size_t known = loader->profile->functions.count;
    CP_ADD(builder, &cp_current_stream(loader)->functions, cp_build_function(builder, function));
    loader->rows += loader->profile->functions.count - known;
}

void cp_load_frame(cp_loader *loader, const cp_record *record) {
    cp_builder *builder = &loader->builder;
    cp_loaded_stream *stream = cp_current_stream(loader);
    uint64_t function = record->frame.function - 1;
    size_t known = loader->profile->frames.count;
    bool defined = function < stream->functions.count;
    loader->malformed += !defined;
    CP_ADD(builder, &stream->frames,
           defined ? cp_build_frame(builder, stream->functions.items[function], (uint32_t)record->frame.line)
                   : cp_build_invented_frame(builder, "[unknown]"));
    loader->rows += loader->profile->frames.count - known;
}

void cp_load_stacks(cp_loader *loader, const cp_record *record) {
    cp_builder *builder = &loader->builder;
    cp_loaded_stream *stream = cp_current_stream(loader);
    cp_profile_stacks *stacks = &loader->profile->recorded_stacks;

    for (cp_reader rows = cp_reader_of(record->stacks.rows); cp_reader_left(&rows) && cp_loader_goes_on(loader);) {
        uint64_t back = cp_reader_varint(&rows), frame = cp_reader_varint(&rows) - 1;
        bool defined = back <= stream->stacks.count && frame < stream->frames.count;
        uint32_t parent = defined && back ? stream->stacks.items[stream->stacks.count - back] : 0;
        if (!defined || stacks->items[parent].depth == CP_STACK_DEPTH_LIMIT) {
            loader->malformed++;
            break;
        }
        CP_ADD(builder, &stream->stacks, cp_build_stack(builder, stacks, parent, stream->frames.items[frame]));
    }
}

uint32_t cp_chunk_stack(cp_loader *loader, uint64_t number) {
    const cp_indices *stacks = &cp_current_stream(loader)->stacks;
    if (number - 1 < stacks->count) return stacks->items[number - 1];
    loader->malformed += number != 0;
    return 0;
}

static inline bool read_row(cp_reader *rows, cp_sample_row *row) {
    const uint64_t limit = CP_TIME_LIMIT / CP_MICROSECOND;
    if (!cp_sample_row_read(rows, row)) return false;
    if (row->time >= limit || row->wall >= limit || row->cpu >= limit) cp_reader_fail(rows);
    return !rows->failed;
}

// Rows alternate between a few threads, so a small table saves most look-ups.
typedef struct {
    uint64_t id;
    uint32_t number; // 1 + the thread's index
} recent_threads[32];

static inline cp_loaded_thread *thread_of(cp_loader *loader, recent_threads recent, uint64_t id) {
    size_t slot = id % 32;
    if (!recent[slot].number || recent[slot].id != id) recent[slot].number = cp_load_thread(loader, id) + 1;
    recent[slot].id = id;
    return recent[slot].number ? &loader->threads.items[recent[slot].number - 1] : NULL;
}

void cp_count_samples(cp_loader *loader, const cp_record *record) {
    cp_reader rows = cp_reader_of(record->samples.rows);
    cp_loaded_stream *stream = cp_current_stream(loader);
    recent_threads recent = {0};
    for (cp_sample_row row = {0}; loader->rows <= loader->most_rows && read_row(&rows, &row); loader->rows++) {
        cp_loaded_thread *thread = thread_of(loader, recent, row.thread);
        if (!thread) return;
        thread->row.sample_count++;
        stream->latest = CP_MAX(stream->latest, row.time * CP_MICROSECOND);
    }
    loader->malformed += rows.failed;
}

static inline void add_sample(cp_loader *loader, const cp_loaded_thread *thread, cp_profile_sample sample) {
    cp_profile_thread *row = &loader->profile->threads.items[thread->index];
    if (!(row->flags & CP_THREAD_TASK)) sample.wall = CP_MIN(sample.wall, sample.time);
    if (loader->window_start && !cp_clip_sample(row, &sample, loader->window_start, UINT64_MAX)) return;
    loader->profile->samples.items[row->first_sample + row->sample_count++] = sample;
    row->wall += sample.wall;
    row->cpu += sample.cpu;
}

void cp_load_samples(cp_loader *loader, const cp_record *record) {
    cp_reader rows = cp_reader_of(record->samples.rows);
    recent_threads recent = {0};
    for (cp_sample_row row = {0}; read_row(&rows, &row);) {
        cp_loaded_thread *thread = thread_of(loader, recent, row.thread);
        // The first pass skips samples that come before their process is known, and left no room for them.
        if (!thread || thread->index == CP_NONE || !thread->row.sample_count) continue;
        thread->row.sample_count--;
        cp_profile_sample sample = {.time = row.time * CP_MICROSECOND,
                                    .wall = row.wall * CP_MICROSECOND,
                                    .cpu = row.cpu * CP_MICROSECOND,
                                    .recorded_stack = cp_chunk_stack(loader, row.stack),
                                    .state = row.state,
                                    .gil = row.gil};
        sample.page = row.page ? cp_find_page(loader, loader->stream, row.page, sample.time) : CP_NONE;
        add_sample(loader, thread, thread->last = sample);
    }
}

void cp_meet_traced_thread(cp_loader *loader, const cp_record *record) { cp_load_thread(loader, record->calls.thread); }

void cp_load_calls(cp_loader *loader, const cp_record *record) {
    uint32_t thread = cp_load_thread(loader, record->calls.thread);
    if (thread == CP_NONE || loader->threads.items[thread].index == CP_NONE ||
        record->calls.time < loader->window_start)
        return;
    cp_reader rows = cp_reader_of(record->calls.rows);
    for (; cp_reader_left(&rows) && cp_loader_goes_on(loader); loader->rows++) {
        cp_profile_calls row = {.time = record->calls.time, .thread = loader->threads.items[thread].index};
        row.recorded_stack = cp_chunk_stack(loader, cp_reader_varint(&rows));
        row.recorded_count = cp_reader_varint(&rows);
        row.wall = cp_reader_varint(&rows);
        if (row.time >= CP_TIME_LIMIT || row.wall >= CP_TIME_LIMIT) cp_reader_fail(&rows);
        if (!rows.failed) CP_ADD(&loader->builder, &loader->profile->calls, row);
    }
    loader->malformed += rows.failed;
}

static void continue_wait(cp_loader *loader, const cp_loaded_thread *thread) {
    const cp_loaded_stream *stream = &loader->streams.items[thread->stream];
    cp_profile_sample wait = thread->last;
    uint64_t until = cp_whole_microseconds(stream->progress);
    if (thread->index == CP_NONE || thread->row.end || thread->row.flags & CP_THREAD_TASK || stream->settled ||
        wait.state != CP_STATE_WAITING || wait.time <= stream->last_pause || wait.time >= until)
        return;
    wait.wall = until - wait.time;
    wait.time = until;
    wait.cpu = 0;
    add_sample(loader, thread, wait);
}

static void flag_parked_threads(cp_loader *loader) {
    cprof_profile *profile = loader->profile;
    uint64_t *longest = cp_zeroed(&loader->builder.failed, profile->processes.count, sizeof *longest);
    for (size_t i = 0; longest && i < profile->threads.count; i++) {
        const cp_profile_thread *thread = &profile->threads.items[i];
        if (!(thread->flags & (CP_THREAD_TASK | CP_THREAD_SHORT_LIVED)))
            longest[thread->process] = CP_MAX(longest[thread->process], thread->wall);
    }
    for (size_t i = 0; longest && i < loader->threads.count; i++) {
        const cp_loaded_thread *loaded = &loader->threads.items[i];
        if (loaded->index == CP_NONE) continue;
        cp_profile_thread *thread = &profile->threads.items[loaded->index];
        if (cp_stayed_parked(profile, thread, longest[thread->process], loaded->finished))
            thread->flags |= CP_THREAD_PARKED;
    }
    free(longest);
}

void cp_settle_samples(cp_loader *loader) {
    cprof_profile *profile = loader->profile;
    for (size_t i = 0; i < loader->threads.count; i++) continue_wait(loader, &loader->threads.items[i]);
    for (size_t i = 0; i < profile->threads.count; i++) {
        cp_profile_thread *thread = &profile->threads.items[i];
        memmove(profile->samples.items + profile->samples.count, profile->samples.items + thread->first_sample,
                thread->sample_count * sizeof *profile->samples.items);
        thread->first_sample = profile->samples.count;
        profile->samples.count += thread->sample_count;
    }
    if (!loader->saved) flag_parked_threads(loader);
}
