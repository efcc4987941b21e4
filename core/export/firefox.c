// The Firefox Profiler's processed format, version 70. Threads come first in the file, because writing them is what
// finds the strings, schemas and stacks that the shared tables need.
#include "export/firefox.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// The consumer draws a sample as a point, so long waits are cut into pieces: this many, or one for each sample.
enum { WAIT_PIECES = 200000 };

typedef struct {
    uint64_t time, cpu, weight;
    int64_t stack; // or -1
} sample_row;

// A frame says which page it ran in, so a sample in a page gets its own copy of its last frame and stack.
typedef struct {
    uint32_t of, page;
} paged_copy;

typedef struct {
    CP_ARRAY(paged_copy) copies;
    cp_map numbers; // plus 1
} paged_table;

typedef struct {
    cp_firefox firefox;
    uint64_t piece; // the longest wall time that one row stands for
    CP_ARRAY(sample_row) rows;
    cp_numbering frames, functions, modules, files, pages;
    paged_table paged_stacks, paged_frames;
    uint32_t *main_thread; // by process: the position of its first thread in the file, plus 1
} document;

static uint32_t paged(document *doc, paged_table *table, uint32_t of, uint32_t page) {
    uint64_t key = (uint64_t)of << 32 | page, known = cp_map_get(&table->numbers, key);
    if (known) return (uint32_t)known - 1;
    cp_allocated(doc->firefox.exporter, CP_PUSH(&table->copies, (paged_copy){of, page}) &&
                                            cp_map_put(&table->numbers, key, table->copies.count));
    return (uint32_t)table->copies.count - 1;
}

// ---- Threads

static uint64_t choose_piece(const cprof_profile *profile) {
    double shortest = 2 * (double)cp_counting_interval(profile), waited = 0;
    CP_EACH_SHOWN_THREAD (thread, profile) {
        cp_samples samples = cp_thread_samples(profile, thread);
        CP_EACH (sample, samples)
            if ((double)sample->wall > shortest && !cp_is_tasks(thread)) waited += (double)sample->wall;
    }
    return (uint64_t)fmin(fmax(shortest, waited / (double)CP_MAX(profile->samples.count, WAIT_PIECES)), 0x1p63);
}

// Piece `index` of `count` that add up to `whole`.
static uint64_t share(uint64_t whole, uint64_t index, uint64_t count) {
    return whole / count + (index < whole % count);
}

static void make_rows(document *doc, const cp_profile_thread *thread) {
    cp_exporter *exporter = doc->firefox.exporter;
    const cprof_profile *profile = exporter->profile;
    cp_rounding rounding = cp_rounding_to(cp_counting_interval(profile));
    cp_samples samples = cp_thread_samples(profile, thread);
    uint64_t last = 0;
    doc->rows.count = 0;
    CP_EACH (sample, samples) {
        uint64_t time = cp_sample_start(thread, sample), length = sample->time - time;
        uint64_t weight = cp_sample_weight(sample, exporter->weight);
        uint64_t pieces = length <= doc->piece ? 1 : 1 + (length - 1) / doc->piece;
        if (!cp_allocated(exporter, CP_RESERVE(&doc->rows, doc->rows.count + pieces + 1))) return;
        // A CPU delta counts from the row before, so each unbroken run of samples opens with an empty row.
        if (!doc->rows.count || time > last + rounding.unit)
            doc->rows.items[doc->rows.count++] = (sample_row){last = time, .stack = -1};
        int64_t stack = sample->stack - 1;
        if (sample->page != CP_NONE) {
            cp_number(&doc->pages, sample->page);
            stack = (int64_t)profile->stacks.count - 1 + paged(doc, &doc->paged_stacks, sample->stack, sample->page);
        }
        for (uint64_t i = 0; i < pieces; i++) {
            time += share(length, i, pieces);
            last = CP_MAX(last, time);
            doc->rows.items[doc->rows.count++] =
                (sample_row){last, share(sample->cpu, i, pieces), cp_round(&rounding, share(weight, i, pieces)), stack};
        }
    }
}

static void write_samples(document *doc, const cp_profile_thread *thread) {
    cp_firefox *firefox = &doc->firefox;
    make_rows(doc, thread);
    const sample_row *rows = doc->rows.items;
    size_t count = doc->rows.count;
    cp_json_raw(firefox->out, ",\"samples\":{\"weightType\":\"samples\",");
    CP_JSON_COLUMN(firefox->writer, "stack", count, cp_firefox_cell(firefox, rows[i].stack));
    CP_JSON_COLUMN(firefox->writer, "time", count, cp_firefox_time(firefox, "", rows[i].time));
    CP_JSON_COLUMN(firefox->writer, "weight", count, cp_firefox_cell(firefox, rows[i].weight));
    if (!(thread->flags & CP_THREAD_NO_CPU_CLOCK))
        CP_JSON_COLUMN(firefox->writer, "threadCPUDelta", count, cp_firefox_cell(firefox, rows[i].cpu));
    cp_json_end_table(firefox->out, count);
}

static void write_used_pages(document *doc, uint32_t thread) {
    cp_firefox *firefox = &doc->firefox;
    CP_EACH (placed, firefox->markers[thread]) {
        const cp_profile_marker *marker = placed->marker;
        if (marker->page != CP_NONE) cp_number(&doc->pages, marker->page);
        if (marker->flags & CP_MARKER_PAGE) cp_number(&doc->pages, (uint32_t)(marker - firefox->profile->pages.items));
    }
    CP_JSON_COLUMN(firefox->writer, "usedInnerWindowIDs", doc->pages.count,
                   cp_firefox_cell(firefox, doc->pages.rows[i] + 1));
    cp_numbering_clear(&doc->pages);
}

static void write_pauses(const cp_firefox *firefox, uint32_t process) {
    size_t written = 0;
    cp_json_raw(firefox->out, "\"pausedRanges\":[");
    CP_EACH (pause, firefox->profile->pauses) {
        if (pause->process != process) continue;
        cp_firefox_time(firefox, written++ ? ",{\"startTime\":" : "{\"startTime\":", pause->start);
        cp_firefox_time(firefox, ",\"endTime\":", pause->end);
        cp_json_raw(firefox->out, ",\"reason\":\"profiler-paused\"}");
    }
    cp_json_raw(firefox->out, "]");
}

static void write_thread(document *doc, const cp_profile_thread *thread, bool is_main) {
    cp_firefox *firefox = &doc->firefox;
    const cprof_profile *profile = firefox->profile;
    const cp_profile_process *process = &profile->processes.items[thread->process];
    uint32_t index = cp_thread_index(profile, thread);
    cp_bytes *out = firefox->out;
    cp_json_text(out, "{\"name\":", cp_profile_text(profile, thread->name));
    cp_json_text(out, ",\"processName\":", cp_profile_text(profile, process->name));
    cp_json_int(out, ",\"processType\":\"default\",\"pid\":\"", firefox->ids.pids[thread->process]);
    cp_json_int(out, "\",\"tid\":", firefox->ids.tids[index]);
    cp_json_raw(out, is_main ? ",\"isMainThread\":true" : ",\"isMainThread\":false");
    cp_firefox_time(firefox, ",\"processStartupTime\":", CP_MAX(process->start, profile->start));
    cp_firefox_time(firefox, ",\"processShutdownTime\":", process->end ? process->end : profile->end);
    cp_firefox_time(firefox, ",\"registerTime\":", CP_MAX(thread->start, profile->start));
    cp_firefox_time(firefox, ",\"unregisterTime\":", thread->end ? thread->end : profile->end);
    write_samples(doc, thread);
    cp_firefox_write_markers(firefox, index);
    cp_json_raw(out, ",");
    write_used_pages(doc, index);
    write_pauses(firefox, thread->process);
    cp_json_raw(out, "}");
}

// The consumer hangs a process's tracks under one main thread, so a process that has none to show lends it another.
static void write_threads(document *doc) {
    const cprof_profile *profile = doc->firefox.profile;
    uint32_t position = 0;
    for (int mains_only = 1; mains_only >= 0; mains_only--, position = 0) {
        CP_EACH_SHOWN_THREAD (thread, profile) {
            position++;
            if (!doc->main_thread[thread->process] && (!mains_only || thread->flags & CP_THREAD_MAIN))
                doc->main_thread[thread->process] = position;
        }
    }
    cp_json_raw(doc->firefox.out, "\"threads\":[");
    CP_EACH_SHOWN_THREAD (thread, profile) {
        cp_json_raw(doc->firefox.out, cp_json_comma(position++));
        write_thread(doc, thread, doc->main_thread[thread->process] == position);
    }
    cp_json_raw(doc->firefox.out, "],");
}

// ---- Counters and pages

static void write_change(cp_bytes *out, double value, double *level) {
    bool known = isfinite(value - *level);
    cp_json_double(out, "", known ? value - *level : 0);
    if (known) *level = value;
}

// The values are changes, and the consumer discards the first.
static void write_counter(document *doc, const cp_profile_counter *values, size_t count, uint32_t process) {
    cp_firefox *firefox = &doc->firefox;
    cp_bytes *out = firefox->out;
    cp_text name = cp_profile_text(firefox->profile, values->name);
    double level = 0;
    cp_json_text(out, "{\"name\":", name);
    cp_json_text(out, ",\"category\":\"Other\",\"description\":", name);
    cp_json_int(out, ",\"pid\":\"", firefox->ids.pids[process]);
    cp_json_int(out, "\",\"mainThreadIndex\":", doc->main_thread[process] - 1);
    cp_json_text(out,
                 ",\"display\":{\"graphType\":\"line-accumulated\",\"unit\":\"\",\"color\":\"teal\","
                 "\"markerSchemaLocation\":null,\"sortWeight\":50,\"label\":",
                 name);
    cp_json_text(out,
                 ",\"tooltipRows\":[{\"type\":\"value\",\"source\":\"accumulated\","
                 "\"format\":{\"unit\":\"number\"},\"label\":",
                 name);
    cp_json_raw(out, "}]},\"samples\":{");
    CP_JSON_COLUMN(firefox->writer, "time", count + 1, cp_firefox_time(firefox, "", values[i ? i - 1 : 0].time));
    CP_JSON_COLUMN(firefox->writer, "count", count + 1, write_change(out, i ? values[i - 1].value : 0, &level));
    cp_json_end_table(firefox->out, count + 1);
    cp_json_raw(out, "}");
}

static void write_counters(document *doc) {
    const cprof_profile *profile = doc->firefox.profile;
    cp_json_raw(doc->firefox.out, "\"counters\":[");
    for (size_t first = 0, end, written = 0; first < profile->counters.count; first = end) {
        end = cp_counter_end(profile, first);
        uint32_t process = profile->threads.items[profile->counters.items[first].thread].process;
        if (!doc->main_thread[process]) continue;
        cp_json_raw(doc->firefox.out, cp_json_comma(written++));
        write_counter(doc, &profile->counters.items[first], end - first, process);
    }
    cp_json_raw(doc->firefox.out, "],");
}

// Pages of one name make one tab.
static void write_pages(cp_firefox *firefox) {
    const cprof_profile *profile = firefox->profile;
    CP_JSON_COLUMN(firefox->writer, "pages", profile->pages.count, {
        cp_json_int(firefox->out, "{\"tabID\":", profile->pages.items[i].name + 1);
        cp_json_int(firefox->out, ",\"innerWindowID\":", (int64_t)i + 1);
        cp_json_text(firefox->out, ",\"url\":", cp_profile_text(profile, profile->pages.items[i].name));
        cp_json_raw(firefox->out, ",\"embedderInnerWindowID\":0}");
    });
}

// ---- Shared tables

static void write_constant(cp_firefox *firefox, const char *keys, size_t rows, const char *cell) {
    for (cp_text key; cp_next_item(&keys, ' ', &key);) {
        cp_json_text(firefox->out, "", key);
        for (size_t i = 0; i < rows; i++) {
            cp_json_raw(firefox->out, i ? "," : ":[");
            cp_json_raw(firefox->out, cell);
            cp_writer_drain(firefox->writer);
        }
        cp_json_raw(firefox->out, rows ? "]," : ":[],");
    }
}

// The profile's stacks but for the empty one, then the paged copies.
static void write_stack_table(document *doc) {
    cp_firefox *firefox = &doc->firefox;
    const cp_profile_stack *stacks = firefox->profile->stacks.items;
    const paged_copy *copies = doc->paged_stacks.copies.items;
    size_t plain = firefox->profile->stacks.count - 1, count = plain + doc->paged_stacks.copies.count;
    cp_json_raw(firefox->out, "\"stackTable\":{");
    CP_JSON_COLUMN(firefox->writer, "frame", count, {
        uint32_t frame = cp_number(&doc->frames, stacks[i < plain ? i + 1 : copies[i - plain].of].frame);
        if (i >= plain) frame = doc->frames.count + paged(doc, &doc->paged_frames, frame, copies[i - plain].page);
        cp_firefox_cell(firefox, frame);
    });
    CP_JSON_COLUMN(firefox->writer, "prefixOffset", count, {
        uint32_t parent = stacks[i < plain ? i + 1 : copies[i - plain].of].parent;
        cp_firefox_cell(firefox, parent ? (int64_t)i + 1 - parent : 0);
    });
    cp_json_end_table(firefox->out, count);
}

static const cp_profile_frame *frame_at(const document *doc, size_t row) {
    if (row >= doc->frames.count) row = doc->paged_frames.copies.items[row - doc->frames.count].of;
    return &doc->firefox.profile->frames.items[doc->frames.rows[row]];
}

static void write_module(document *doc, const cp_profile_function *function) {
    bool known = function->module != CP_NONE;
    cp_json_int(doc->firefox.out, "", known ? (int64_t)cp_number(&doc->modules, function->module) : -1);
}

static void write_frame_table(document *doc) {
    static const int categories[] = {[CP_FRAME_PYTHON] = CP_FIREFOX_PYTHON,
                                     [CP_FRAME_LUA] = CP_FIREFOX_LUA,
                                     [CP_FRAME_NATIVE] = CP_FIREFOX_NATIVE,
                                     [CP_FRAME_INVENTED] = CP_FIREFOX_OTHER};
    cp_firefox *firefox = &doc->firefox;
    const cp_profile_function *functions = firefox->profile->functions.items;
    size_t plain = doc->frames.count, count = plain + doc->paged_frames.copies.count;
    cp_json_raw(firefox->out, ",\"frameTable\":{");
    CP_JSON_COLUMN(firefox->writer, "func", count,
                   cp_firefox_cell(firefox, cp_number(&doc->functions, frame_at(doc, i)->function)));
    CP_JSON_COLUMN(firefox->writer, "category", count,
                   cp_firefox_cell(firefox, categories[functions[frame_at(doc, i)->function].kind]));
    CP_JSON_COLUMN(firefox->writer, "line", count,
                   cp_firefox_cell(firefox, frame_at(doc, i)->line ? (int64_t)frame_at(doc, i)->line : -1));
    CP_JSON_COLUMN(firefox->writer, "lib", count, write_module(doc, &functions[frame_at(doc, i)->function]));
    CP_JSON_COLUMN(
        firefox->writer, "innerWindowID", count,
        cp_firefox_cell(firefox, i < plain ? -1 : (int64_t)doc->paged_frames.copies.items[i - plain].page + 1));
    write_constant(firefox, "subcategory inlineDepth", count, "0");
    write_constant(firefox, "address", count, "-1");
    write_constant(firefox, "column nativeSymbol originalLocation", count, "null");
    cp_json_end_table(firefox->out, count);
}

static const cp_profile_function *function_at(const document *doc, size_t row) {
    return &doc->firefox.profile->functions.items[doc->functions.rows[row]];
}

static void write_string_index(cp_firefox *firefox, cp_string string) {
    cp_firefox_cell(firefox, cp_number(&firefox->strings, string));
}

static void write_function_table(document *doc) {
    cp_firefox *firefox = &doc->firefox;
    size_t count = doc->functions.count;
    cp_json_raw(firefox->out, ",\"funcTable\":{");
    CP_JSON_COLUMN(firefox->writer, "name", count, write_string_index(firefox, function_at(doc, i)->name));
    CP_JSON_COLUMN(firefox->writer, "isJS", count,
                   cp_json_raw(firefox->out, cp_is_script(function_at(doc, i)) ? "true" : "false"));
    CP_JSON_COLUMN(
        firefox->writer, "relevantForJS", count,
        cp_json_raw(firefox->out, function_at(doc, i)->flags & CP_FUNCTION_SCRIPT_CALLED ? "true" : "false"));
    CP_JSON_COLUMN(firefox->writer, "resource", count, write_module(doc, function_at(doc, i)));
    CP_JSON_COLUMN(firefox->writer, "source", count, {
        const cp_profile_function *function = function_at(doc, i);
        cp_firefox_cell(firefox, cp_is_script(function) ? (int64_t)cp_number(&doc->files, function->file) : -1);
    });
    CP_JSON_COLUMN(
        firefox->writer, "lineNumber", count,
        cp_firefox_cell(firefox, cp_is_script(function_at(doc, i)) ? (int64_t)function_at(doc, i)->first_line : -1));
    write_constant(firefox, "columnNumber originalLocation", count, "null");
    cp_json_end_table(firefox->out, count);
}

static void write_origin_tables(document *doc) {
    cp_firefox *firefox = &doc->firefox;
    const cp_profile_module *modules = firefox->profile->modules.items;
    cp_json_raw(firefox->out, ",\"resourceTable\":{");
    CP_JSON_COLUMN(firefox->writer, "name", doc->modules.count,
                   write_string_index(firefox, modules[doc->modules.rows[i]].name));
    write_constant(firefox, "host", doc->modules.count, "null");
    write_constant(firefox, "type", doc->modules.count, "1");
    cp_json_end_table(firefox->out, doc->modules.count);
    cp_json_raw(firefox->out, ",\"sources\":{");
    CP_JSON_COLUMN(firefox->writer, "filename", doc->files.count, write_string_index(firefox, doc->files.rows[i]));
    write_constant(firefox, "id sourceMapURL content", doc->files.count, "null");
    write_constant(firefox, "startLine startColumn", doc->files.count, "1");
    cp_json_end_table(firefox->out, doc->files.count);
    cp_json_raw(firefox->out,
                ",\"nativeSymbols\":{\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[],\"length\":0},"
                "\"sourceLocationTable\":{\"source\":[],\"line\":[],\"column\":[],\"length\":0}");
}

static void write_string(const cp_firefox *firefox, uint32_t row) {
    const cprof_profile *profile = firefox->profile;
    if (row < profile->strings.count) return cp_json_text(firefox->out, "", cp_profile_text(profile, row));
    cp_bytes_printf(firefox->out, "\"%016" PRIx64 "\"", profile->flows.items[row - profile->strings.count].id);
}

static void write_shared(document *doc) {
    cp_firefox *firefox = &doc->firefox;
    cp_json_raw(firefox->out, "\"shared\":{");
    write_stack_table(doc);
    write_frame_table(doc);
    write_function_table(doc);
    write_origin_tables(doc);
    cp_json_raw(firefox->out, ",\"stringArray\":[");
    for (size_t i = 0; i < firefox->strings.count; i++) {
        cp_json_raw(firefox->out, cp_json_comma(i));
        write_string(firefox, firefox->strings.rows[i]);
        cp_writer_drain(firefox->writer);
    }
    cp_json_raw(firefox->out, "]},");
}

static void write_libraries(document *doc) {
    const cprof_profile *profile = doc->firefox.profile;
    cp_bytes *out = doc->firefox.out;
    CP_JSON_COLUMN(doc->firefox.writer, "libs", doc->modules.count, {
        const cp_profile_module *module = &profile->modules.items[doc->modules.rows[i]];
        cp_json_text(out, "{\"name\":", cp_profile_text(profile, module->name));
        cp_json_text(out, ",\"debugName\":", cp_profile_text(profile, module->name));
        cp_json_text(out, ",\"path\":", cp_profile_text(profile, module->path));
        cp_json_text(out, ",\"debugPath\":", cp_profile_text(profile, module->path));
        cp_json_text(out, ",\"codeId\":", cp_profile_text(profile, module->build_id));
        cp_json_raw(out, ",\"arch\":\"\",\"breakpadId\":\"\"}");
    });
}

// ---- The description

static void write_category(const cp_firefox *firefox, size_t index) {
    static const char *const names[] = {"Other", "Python", "Lua", "Native"};
    static const char *const colors[] = {"grey", "yellow", "purple", "blue"};
    static const char *const marker_colors[] = {"green", "orange", "lightblue", "magenta", "brown", "red"};
    bool of_frames = index < CP_FIREFOX_CATEGORIES;
    cp_json_text(firefox->out, "{\"name\":",
                 of_frames
                     ? cp_text_of(names[index])
                     : cp_profile_text(firefox->profile, firefox->categories.rows[index - CP_FIREFOX_CATEGORIES]));
    cp_json_string(firefox->out,
                   ",\"color\":", of_frames ? colors[index] : marker_colors[index % CP_COUNT(marker_colors)]);
    cp_json_raw(firefox->out, ",\"subcategories\":[\"Other\"]}");
}

static void write_meta(cp_firefox *firefox) {
    const cprof_profile *profile = firefox->profile;
    cp_bytes *out = firefox->out;
    cp_json_text(out, "\"meta\":{\"version\":36,\"preprocessedProfileVersion\":70,\"product\":",
                 profile->title ? cp_profile_text(profile, profile->title) : cp_text_of("cprof"));
    cp_json_fixed(out, ",\"interval\":", (int64_t)cp_counting_interval(profile), 6);
    cp_json_fixed(out, ",\"startTime\":", (int64_t)profile->unix_start, 6);
    // The consumer's range leaves out its own end.
    cp_firefox_time(firefox, ",\"profilingStartTime\":0,\"profilingEndTime\":", profile->end + CP_MICROSECOND);
    cp_json_raw(out, ",\"processType\":0,\"stackwalk\":1,\"symbolicated\":true,\"importedFrom\":\"cprof\","
                     "\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"ns\"},");
    CP_JSON_COLUMN(firefox->writer, "categories", CP_FIREFOX_CATEGORIES + firefox->categories.count,
                   write_category(firefox, i));
    cp_firefox_write_schemas(firefox);
    cp_json_raw(out, "\"extra\":[{");
    size_t problems = profile->problems.count;
    CP_JSON_COLUMN(firefox->writer, "entries", problems + profile->notes.count, {
        cp_json_string(out, "{\"format\":\"string\",\"label\":", i < problems ? "Problem" : "Note");
        cp_json_text(
            out, ",\"value\":",
            cp_profile_text(profile, i < problems ? profile->problems.items[i] : profile->notes.items[i - problems]));
        cp_json_raw(out, "}");
    });
    cp_json_raw(out, "\"label\":\"cprof\"}]}");
}

static bool prepare(cp_exporter *exporter, document *doc) {
    const cprof_profile *profile = exporter->profile;
    cp_firefox *firefox = &doc->firefox;
    *doc = (document){{exporter, profile, exporter->writer, exporter->out}, choose_piece(profile)};
    firefox->markers = cp_lay_out_markers(exporter);
    return firefox->markers && cp_unique_ids_init(exporter, &firefox->ids) &&
           cp_numbering_init(exporter, &firefox->strings, profile->strings.count + profile->flows.count) &&
           cp_numbering_init(exporter, &firefox->categories, profile->strings.count) &&
           cp_numbering_init(exporter, &doc->frames, profile->frames.count) &&
           cp_numbering_init(exporter, &doc->functions, profile->functions.count) &&
           cp_numbering_init(exporter, &doc->modules, profile->modules.count) &&
           cp_numbering_init(exporter, &doc->files, profile->strings.count) &&
           cp_numbering_init(exporter, &doc->pages, profile->pages.count) &&
           CP_SCRATCH(exporter, doc->main_thread, profile->processes.count);
}

cprof_status cp_write_firefox(cp_exporter *exporter) {
    document doc;
    if (!prepare(exporter, &doc)) return cp_out_of_memory();
    cp_json_raw(exporter->out, "{");
    write_threads(&doc);
    write_counters(&doc);
    write_pages(&doc.firefox);
    if (!exporter->out->failed) write_shared(&doc);
    write_libraries(&doc);
    write_meta(&doc.firefox);
    cp_json_raw(exporter->out, "}\n");
    free(doc.rows.items);
    free(doc.firefox.schemas.items);
    free(doc.paged_stacks.copies.items);
    free(doc.paged_frames.copies.items);
    cp_map_free(&doc.firefox.schema_by_shape);
    cp_map_free(&doc.paged_stacks.numbers);
    cp_map_free(&doc.paged_frames.numbers);
    return CPROF_OK;
}
