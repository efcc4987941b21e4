// speedscope's own JSON: for each thread a sampled profile, and an evented one of the spans that nest.
#include "base/json.h"
#include "export/call_tree.h"
#include "export/markers.h"

typedef struct {
    cp_exporter *exporter;
    const cprof_profile *profile;
    cp_bytes *out;
    cp_call_tree tree;
    uint32_t *list_size;            // by node: the length of "1,2,3,"
    const cp_profile_marker **open; // the spans around the present one
    cp_numbering span_names;        // their frames follow the tree's labels
    size_t profile_count;
} document;

static void spell_frame(const cp_exporter *exporter, uint32_t frame, cp_bytes *label) {
    const cprof_profile *profile = exporter->profile;
    const cp_profile_function *function = cp_frame_function(profile, frame);
    cp_json_text(label, "{\"name\":", cp_profile_text(profile, function->name));
    if (function->file) cp_json_text(label, ",\"file\":", cp_profile_text(profile, function->file));
    if (cp_is_script(function)) cp_json_int(label, ",\"line\":", cp_spelled_line(exporter, frame));
    cp_json_raw(label, "}");
}

static void open_profile(document *doc, const char *type, const cp_profile_thread *thread, const char *suffix) {
    const cp_profile_process *process = &doc->profile->processes.items[thread->process];
    cp_json_string(doc->out, doc->profile_count++ ? ",{\"type\":" : "{\"type\":", type);
    cp_json_escaped(doc->out, ",\"unit\":\"nanoseconds\",\"name\":\"", cp_profile_text(doc->profile, process->name));
    cp_json_int(doc->out, " (", (int64_t)process->pid);
    cp_json_escaped(doc->out, ") / ", cp_profile_text(doc->profile, thread->name));
    cp_json_escaped(doc->out, "", cp_text_of(suffix));
    cp_json_raw(doc->out, "\"");
}

// ---- Samples

static void measure_lists(document *doc) {
    for (size_t i = 1; i < doc->tree.nodes.count; i++) {
        const cp_call_node *node = &doc->tree.nodes.items[i];
        doc->list_size[i] = doc->list_size[node->parent] + 2;
        for (uint32_t rest = node->label; rest >= 10; rest /= 10) doc->list_size[i]++;
    }
}

// A node leads to its callers, so the list is filled in from its end.
static void write_stack(document *doc, uint32_t node) {
    if (!node) return cp_json_raw(doc->out, "[]");
    size_t size = doc->list_size[node] + 1;
    uint8_t *start = cp_bytes_room(doc->out, size);
    if (!start) return;
    *start = '[';
    for (uint8_t *at = start + size; node; node = doc->tree.nodes.items[node].parent) {
        *--at = ',';
        uint32_t rest = doc->tree.nodes.items[node].label;
        do *--at = (uint8_t)('0' + rest % 10);
        while (rest /= 10);
    }
    start[size - 1] = ']';
    doc->out->size += size;
}

typedef struct {
    bool of_weights; // or of stacks
    size_t count;
    uint32_t node;
    uint64_t weight, total;
} column;

static void end_run(document *doc, column *runs) {
    if (!runs->weight) return;
    cp_json_raw(doc->out, cp_json_comma(runs->count++));
    if (runs->of_weights) cp_json_int(doc->out, "", (int64_t)runs->weight);
    if (!runs->of_weights) write_stack(doc, runs->node);
    runs->total += runs->weight;
    runs->weight = 0;
    cp_writer_drain(doc->exporter->writer);
}

static void extend(document *doc, column *runs, uint32_t node, uint64_t weight) {
    if (weight && node != runs->node) end_run(doc, runs);
    if (weight) runs->node = node;
    runs->weight += weight;
}

// Samples lie end to end, so in wall time an empty stack fills each gap. Returns the sum of the weights.
static uint64_t write_column(document *doc, const cp_profile_thread *thread, bool of_weights) {
    cp_samples samples = cp_thread_samples(doc->profile, thread);
    cp_weight weight = doc->exporter->weight;
    column runs = {of_weights};
    uint64_t reached = cp_sample_start(thread, samples.items);
    cp_json_raw(doc->out, of_weights ? ",\"weights\":[" : ",\"samples\":[");
    CP_EACH (sample, samples) {
        uint64_t start = CP_MAX(reached, cp_sample_start(thread, sample));
        if (weight == CP_WEIGHT_WALL && !cp_is_tasks(thread) && start - reached >= cp_counting_interval(doc->profile)) {
            extend(doc, &runs, 0, start - reached);
            reached = start;
        }
        extend(doc, &runs, doc->tree.node_of_stack[sample->stack], cp_sample_weight(sample, weight));
        reached += sample->wall;
    }
    end_run(doc, &runs);
    cp_json_raw(doc->out, "]");
    return runs.total;
}

static void write_samples(document *doc, const cp_profile_thread *thread) {
    if (!thread->sample_count) return;
    open_profile(doc, "sampled", thread, "");
    write_column(doc, thread, false);
    cp_json_int(doc->out, ",\"startValue\":0,\"endValue\":", (int64_t)write_column(doc, thread, true));
    cp_json_raw(doc->out, "}");
}

// ---- Spans

static void write_event(document *doc, const char *before, const cp_profile_marker *span, uint64_t time) {
    cp_json_int(doc->out, before, (int64_t)doc->tree.labels.count + cp_number(&doc->span_names, span->name));
    cp_json_int(doc->out, ",\"at\":", (int64_t)(time - doc->profile->start));
    cp_json_raw(doc->out, "}");
    cp_writer_drain(doc->exporter->writer);
}

static size_t close_spans(document *doc, size_t depth, uint64_t until) {
    for (; depth && doc->open[depth - 1]->end <= until; depth--)
        write_event(doc, ",{\"type\":\"C\",\"frame\":", doc->open[depth - 1], doc->open[depth - 1]->end);
    return depth;
}

static void write_spans(document *doc, const cp_profile_thread *thread, const cp_thread_markers *markers) {
    size_t depth = 0;
    uint64_t end = 0;
    CP_EACH (placed, *markers) {
        const cp_profile_marker *span = placed->marker;
        if (placed->lane || span->start == span->end) continue;
        if (!end) {
            open_profile(doc, "evented", thread, " (spans)");
            cp_json_int(doc->out, ",\"startValue\":", (int64_t)(span->start - doc->profile->start));
        }
        depth = close_spans(doc, depth, span->start);
        cp_json_raw(doc->out, end ? "," : ",\"events\":[");
        write_event(doc, "{\"type\":\"O\",\"frame\":", span, span->start);
        doc->open[depth++] = span;
        end = CP_MAX(end, span->end);
    }
    if (!end) return;
    close_spans(doc, depth, end);
    cp_json_int(doc->out, "],\"endValue\":", (int64_t)(end - doc->profile->start));
    cp_json_raw(doc->out, "}");
}

static void write_frames(document *doc) {
    size_t labels = doc->tree.labels.count;
    for (uint32_t i = 0; i < labels; i++) {
        cp_text label = cp_label_text(&doc->tree, i);
        cp_json_raw(doc->out, cp_json_comma(i));
        cp_bytes_add(doc->out, label.data, label.size);
        cp_writer_drain(doc->exporter->writer);
    }
    for (uint32_t i = 0; i < doc->span_names.count; i++) {
        cp_json_raw(doc->out, cp_json_comma(labels + i));
        cp_json_text(doc->out, "{\"name\":", cp_profile_text(doc->profile, doc->span_names.rows[i]));
        cp_json_raw(doc->out, "}");
        cp_writer_drain(doc->exporter->writer);
    }
}

static void write_document(document *doc) {
    const cprof_profile *profile = doc->profile;
    cp_thread_markers *markers = cp_lay_out_markers(doc->exporter);
    if (!markers || !CP_SCRATCH(doc->exporter, doc->list_size, doc->tree.nodes.count) ||
        !CP_SCRATCH(doc->exporter, doc->open, profile->markers.count + profile->pages.count) ||
        !cp_numbering_init(doc->exporter, &doc->span_names, profile->strings.count))
        return;
    measure_lists(doc);
    cp_json_raw(doc->out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                          "\"exporter\":\"cprof " CPROF_VERSION "\"");
    if (profile->title) cp_json_text(doc->out, ",\"name\":", cp_profile_text(profile, profile->title));
    cp_json_raw(doc->out, ",\"profiles\":[");
    CP_EACH_SHOWN_THREAD (thread, profile) write_samples(doc, thread);
    CP_EACH_SHOWN_THREAD (thread, profile) write_spans(doc, thread, &markers[cp_thread_index(profile, thread)]);
    // speedscope refuses a file with no profile.
    if (!doc->profile_count)
        cp_json_raw(doc->out, "{\"type\":\"sampled\",\"name\":\"no samples\",\"unit\":\"nanoseconds\",\"startValue\":0,"
                              "\"endValue\":0,\"samples\":[],\"weights\":[]}");
    cp_json_raw(doc->out, "],\"shared\":{\"frames\":[");
    write_frames(doc);
    cp_json_raw(doc->out, "]}}\n");
}

cprof_status cp_write_speedscope(cp_exporter *exporter) {
    document doc = {exporter, exporter->profile, exporter->out};
    if (cp_call_tree_build(exporter, &doc.tree, spell_frame)) write_document(&doc);
    cp_call_tree_free(&doc.tree);
    return CPROF_OK;
}
