// Reads a file's segments and hands each record to its part of the loader.
#include "base/error.h"
#include "base/output.h"
#include "format/file.h"
#include "profile/loader.h"
#include "profile/saved.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// A real recording has times in it that do not compress, so it stays far below these.
enum {
    FREE_BYTES = 128 << 20,
    BYTES_PER_BYTE = 2048,
    FREE_ROWS = 1 << 20,
    ROWS_PER_BYTE = 32,
};
enum { MOST_DAMAGED = 16, LARGEST_FILE_GIB = 16 };

static uint64_t checked_time(cp_loader *loader, uint64_t time) {
    if (time < CP_TIME_LIMIT) return time;
    loader->malformed++;
    return 0;
}

static void load_recording(cp_loader *loader, const cp_record *record) {
    if (loader->has_recording) return;
    loader->has_recording = true;
    cprof_profile *profile = loader->profile;
    uint64_t start = checked_time(loader, record->recording.start);
    loader->window_start = cp_whole_microseconds(checked_time(loader, record->recording.window_start));
    profile->start = CP_MAX(start, loader->window_start);
    profile->unix_start = record->recording.unix_start ? record->recording.unix_start + (profile->start - start) : 0;
    profile->interval = checked_time(loader, record->recording.interval);
    profile->title = cp_build_string(&loader->builder, record->recording.title);
}

static void forget_chunk(cp_loaded_stream *stream, bool torn) {
    stream->functions.count = stream->frames.count = stream->stacks.count = 0;
    stream->torn = torn;
}

static void switch_stream(cp_loader *loader, const cp_record *record) {
    cp_builder *builder = &loader->builder;
    uint64_t key = cp_builder_key(builder, 0, record->stream.id);
    loader->stream = cp_number_for(&builder->failed, &loader->stream_ids, key, loader->streams.count);
    if (loader->stream == loader->streams.count) {
        loader->rows += 4;
        if (!CP_ADD(builder, &loader->streams, (cp_loaded_stream){.process = CP_NONE})) return;
    }
    if (record->stream.new_chunk) forget_chunk(cp_current_stream(loader), false);
}

static void load_file_record(cp_loader *loader, cp_record *record) {
    cp_builder *builder = &loader->builder;
    if (record->type == CP_RECORD_RECORDING) {
        load_recording(loader, record);
    } else if (record->type == CP_RECORD_EXIT) {
        record->exit.time = checked_time(loader, record->exit.time);
        loader->rows++;
        CP_ADD(builder, &loader->exits, *record);
    } else if (record->type == CP_RECORD_END) {
        loader->has_end = true;
        loader->profile->end = checked_time(loader, record->end.time);
    } else if (record->type == CP_RECORD_SYMBOL) {
        cp_load_symbol(loader, record);
    } else if (record->type == CP_RECORD_PROBLEM) {
        struct cp_loaded_problem problem = {record->problem.pid, cp_build_string(builder, record->problem.text),
                                            record->problem.note != 0};
        loader->rows++;
        CP_ADD(builder, &loader->problems, problem);
    } else if (record->type == CP_RECORD_LOSS && record->loss.kind < CP_LOSS_KINDS) {
        loader->profile->stats.lost[record->loss.kind] += record->loss.count;
    }
}

typedef void record_loader(cp_loader *loader, const cp_record *record);
static record_loader *const stream_loaders[][2] = {
    [CP_RECORD_PROCESS] = {cp_load_process},
    [CP_RECORD_THREAD] = {cp_load_thread_record},
    [CP_RECORD_MODULE] = {cp_load_module},
    [CP_RECORD_FUNCTION] = {NULL, cp_load_function},
    [CP_RECORD_FRAME] = {NULL, cp_load_frame},
    [CP_RECORD_STACKS] = {NULL, cp_load_stacks},
    [CP_RECORD_SAMPLES] = {cp_count_samples, cp_load_samples},
    [CP_RECORD_MARKER_TYPE] = {cp_load_marker_type},
    [CP_RECORD_MARKERS] = {cp_load_markers},
    [CP_RECORD_MARKER_STACK] = {NULL, cp_load_marker_stack},
    [CP_RECORD_SWITCH] = {cp_load_switch},
    [CP_RECORD_PROGRESS] = {cp_load_progress},
    [CP_RECORD_CALLS] = {cp_meet_traced_thread, cp_load_calls},
};

static void load_record(cp_loader *loader, cp_record *record, int pass) {
    if (record->type == CP_RECORD_STREAM) {
        switch_stream(loader, record);
    } else if (record->type < CP_RECORD_PROCESS) {
        if (!pass) load_file_record(loader, record);
    } else if (record->type < CP_COUNT(stream_loaders) && stream_loaders[record->type][pass]) {
        if (loader->stream == CP_NONE ||
            (cp_current_stream(loader)->process == CP_NONE && record->type != CP_RECORD_PROCESS))
            loader->malformed += !loader->damaged;
        else if (!pass || !cp_current_stream(loader)->torn)
            stream_loaders[record->type][pass](loader, record);
    }
}

// Any stream may have defined things in what was lost, so none can be trusted until its next chunk.
static void lose_place(cp_loader *loader) {
    loader->stream = CP_NONE;
    for (size_t i = 0; i < loader->streams.count; i++) forget_chunk(&loader->streams.items[i], true);
}

static void load_saved(cp_loader *loader, cp_reader records) {
    cp_saved_record saved;
    if (cp_reader_varint(&records) != CP_RECORD_SAVED ||
        !cp_fields_read(cp_reader_text(&records), CP_SAVED_LAYOUT, &saved))
        return;
    loader->saved = true;
    loader->profile->show = (unsigned)saved.show;
}

static bool load_segment(cp_loader *loader, cp_text segment, int pass) {
    cp_reader records = cp_reader_of(segment);
    for (cp_record record; cp_loader_goes_on(loader) && cp_record_read(&records, &record);) {
        load_record(loader, &record, pass);
        if (record.type == CP_RECORD_RECORDING) load_saved(loader, records);
    }
    return !records.failed;
}

static bool find_next_segment(cp_reader *file) {
    const uint8_t *found = memmem(file->at + 1, cp_reader_left(file) - 1, "\x28\xb5\x2f\xfd", 4);
    file->at = found ? found : file->end;
    return found;
}

static cprof_status load_pass(cp_loader *loader, cp_reader file, const char *name, int pass) {
    uint64_t size = cp_reader_left(&file), expanded = 0;
    uint64_t most_bytes = FREE_BYTES;
    cp_bytes records = {0};
    loader->stream = CP_NONE;
    loader->damaged = 0;
    for (size_t i = 0; i < loader->streams.count; i++) forget_chunk(&loader->streams.items[i], false);
    while (cp_reader_left(&file) && loader->damaged < MOST_DAMAGED && expanded <= most_bytes &&
           cp_loader_goes_on(loader)) {
        cp_reader before = file;
        cp_segment_result result = cp_file_read_segment(&file, &records);
        loader->builder.failed |= records.failed;
        expanded += records.size;
        // What is yet to be read earns no room, so a bomb is refused at its first segment.
        uint64_t read = size - cp_reader_left(&file);
        most_bytes = FREE_BYTES + BYTES_PER_BYTE * read;
        loader->most_rows = CP_MAX(loader->most_rows, FREE_ROWS + ROWS_PER_BYTE * read);
        if (result == CP_SEGMENT_READ && load_segment(loader, cp_bytes_view(&records), pass)) continue;
        lose_place(loader);
        if (result != CP_SEGMENT_READ) file = before;
        if (result != CP_SEGMENT_READ && !find_next_segment(&file) && result == CP_SEGMENT_TRUNCATED)
            loader->truncated = true;
        else
            loader->damaged++;
    }
    cp_bytes_free(&records);
    if (loader->builder.failed) return cp_out_of_memory();
    if (expanded > most_bytes || !cp_loader_goes_on(loader))
        return cp_fail(CPROF_ERROR_FORMAT, "%s expands far more than a recording can, and was not read", name);
    if (loader->has_recording || (loader->damaged && loader->processes.count)) return CPROF_OK;
    if (loader->damaged) return cp_fail(CPROF_ERROR_FORMAT, "%s is damaged, and no part of it can be read", name);
    if (expanded) return cp_fail(CPROF_ERROR_FORMAT, "%s is malformed: it does not describe a recording", name);
    return cp_fail(CPROF_ERROR_FORMAT, "%s is truncated before the end of its first segment", name);
}

static cprof_status load(cp_loader *loader, cp_reader file, const char *name) {
    void (*const between[])(cp_loader *) = {cp_place_threads, cp_place_pages};
    void (*const after[])(cp_loader *) = {cp_settle_samples, cp_place_markers, cp_describe_problems,
                                          cp_drop_early_processes};
    CP_TRY(load_pass(loader, file, name, 0));
    for (size_t i = 0; i < CP_COUNT(between) && !loader->builder.failed; i++) between[i](loader);
    CP_TRY(load_pass(loader, file, name, 1));
    for (size_t i = 0; i < CP_COUNT(after) && !loader->builder.failed; i++) after[i](loader);
    return CPROF_OK;
}

static void close_loader(cp_loader *loader) {
    for (size_t i = 0; i < loader->streams.count; i++) {
        free(loader->streams.items[i].functions.items);
        free(loader->streams.items[i].frames.items);
        free(loader->streams.items[i].stacks.items);
    }
    void *arrays[] = {loader->streams.items,   loader->processes.items, loader->threads.items, loader->markers.items,
                      loader->page_keys.items, loader->exits.items,     loader->problems.items};
    for (size_t i = 0; i < CP_COUNT(arrays); i++) free(arrays[i]);
    cp_map *maps[] = {&loader->stream_ids, &loader->process_ids, &loader->thread_ids,
                      &loader->module_ids, &loader->type_ids,    &loader->page_ids,
                      &loader->symbols,    &loader->open_spans,  &loader->marker_stacks};
    for (size_t i = 0; i < CP_COUNT(maps); i++) cp_map_free(maps[i]);
}

cprof_status cp_profile_parse(cp_text bytes, const char *name, cprof_profile **profile) {
    *profile = NULL;
    cp_reader file = cp_reader_of(bytes);
    CP_TRY(cp_file_read_header(&file, name));
    cp_loader loader = {0};
    CP_TRY(cp_builder_open(&loader.builder));
    loader.profile = loader.builder.profile;
    cprof_status status = load(&loader, file, name);
    close_loader(&loader);
    if (status == CPROF_OK) return cp_builder_finish(&loader.builder, profile);
    cp_builder_abandon(&loader.builder);
    return status;
}

// Refuses a foreign or oversized file before all of it is read. A pipe cannot be looked at twice.
static cprof_status check_file(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || S_ISFIFO(status.st_mode)) return CPROF_OK;
    char header[8];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return CPROF_OK;
    ssize_t size = pread(fd, header, sizeof header, 0);
    close(fd);
    cp_reader reader = cp_reader_of((cp_text){header, sizeof header});
    if (size == sizeof header) CP_TRY(cp_file_read_header(&reader, path));
    if (status.st_size <= (off_t)LARGEST_FILE_GIB << 30) return CPROF_OK;
    return cp_fail(CPROF_ERROR_FORMAT, "%s is larger than the %d GiB that cprof can load", path, LARGEST_FILE_GIB);
}

cprof_status cprof_profile_load(const char *path, cprof_profile **profile) {
    if (!path || !profile) return cp_fail(CPROF_ERROR_ARGUMENT, "the path and the profile must not be NULL");
    *profile = NULL;
    CP_TRY(check_file(path));
    cp_bytes file = {0};
    cprof_status status = cp_read_file(path, &file);
    if (status == CPROF_OK) status = cp_profile_parse(cp_bytes_view(&file), path, profile);
    cp_bytes_free(&file);
    return status;
}
