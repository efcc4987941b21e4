// The viewer's markers and counters. A name with too many markers keeps the longest of each run of them, and a counter
// with too many values the lowest and highest of each run.
#include "export/viewer.h"

#include <math.h>

enum { MOST_MARKERS = 80000, MOST_MARKER_TEXT = 4 << 20, MOST_COUNTER_VALUES = 100000 };

typedef struct {
    size_t count, seen;
    cp_placed_marker *longest; // of the present run
} name_state;

static size_t text_size(const cprof_profile *profile, const cp_profile_marker *marker) {
    cp_detail details[CP_MAX_DETAILS];
    size_t count = cp_marker_details(profile, marker, details), size = cp_profile_text(profile, marker->name).size;
    for (size_t i = 0; i < count; i++) size += details[i].key.size + details[i].text.size + 8;
    return size;
}

// The most markers that each name may keep, for all of them to fit; 0 if there are too many names.
static size_t quota_for(const name_state *names, size_t name_count, size_t budget) {
    size_t low = 0, high = budget;
    while (low < high) {
        size_t quota = (low + high + 1) / 2, kept = 0;
        for (size_t i = 0; i < name_count; i++) kept += CP_MIN(names[i].count, quota);
        if (kept <= budget) low = quota;
        if (kept > budget) high = quota - 1;
    }
    return low;
}

// Leaves the others with no marker.
static size_t keep_longest(cp_viewer *viewer, name_state *names, size_t quota, bool by_name) {
    size_t kept = 0;
    for (size_t thread = 0; thread < viewer->profile->threads.count; thread++) {
        CP_EACH (placed, viewer->markers[thread]) {
            const cp_profile_marker *marker = placed->marker;
            name_state *name = &names[by_name ? marker->name : 0];
            if (name->seen++ % ((name->count + quota - 1) / quota) == 0) {
                name->longest = placed;
                kept++;
            } else if (marker->end - marker->start > name->longest->marker->end - name->longest->marker->start) {
                name->longest->marker = NULL;
                name->longest = placed;
            } else {
                placed->marker = NULL;
            }
        }
    }
    return kept;
}

bool cp_viewer_plan_markers(cp_viewer *viewer) {
    const cprof_profile *profile = viewer->profile;
    name_state *names;
    viewer->markers = cp_lay_out_markers(viewer->exporter);
    if (!viewer->markers || !CP_SCRATCH(viewer->exporter, names, profile->strings.count)) return false;
    size_t count = profile->markers.count + profile->pages.count, text = 0;
    for (size_t thread = 0; thread < profile->threads.count; thread++) {
        CP_EACH (placed, viewer->markers[thread]) {
            names[placed->marker->name].count++;
            text += text_size(profile, placed->marker);
        }
    }
    size_t budget = CP_MIN(MOST_MARKERS, MOST_MARKER_TEXT / (text / CP_MAX(count, 1) + 1));
    if (count <= budget) return true;
    size_t quota = quota_for(names, profile->strings.count, budget);
    if (!quota) names[0].count = count;
    size_t kept = keep_longest(viewer, names, quota ? quota : budget, quota);
    cp_bytes_printf(&viewer->notes,
                    "\"Thinned: the timeline has %zu of %zu markers, the longest of each run of one name, "
                    "so flows may skip steps. The Spans table counts them all.\",",
                    kept, count);
    return true;
}

static void write_detail_value(cp_bytes *out, const cp_detail *detail) {
    if (detail->type == CPROF_FIELD_TEXT) cp_json_escaped(out, "", detail->text);
    if (detail->type == CPROF_FIELD_INT) cp_json_int(out, "", detail->integer);
    if (detail->type == CPROF_FIELD_BOOL || (detail->type == CPROF_FIELD_DOUBLE && isfinite(detail->real)))
        cp_json_detail(out, "", detail);
}

// The label of the marker's type with its fields filled in, or else its text.
static void write_label(const cp_viewer *viewer, const cp_profile_marker *marker) {
    const cprof_profile *profile = viewer->profile;
    cp_string label = marker->type == CP_NONE ? 0 : profile->marker_types.items[marker->type].label;
    if (!label && marker->text) cp_json_text(viewer->out, ",\"label\":", cp_profile_text(profile, marker->text));
    if (!label) return;
    cp_fields fields = cp_marker_fields(profile, marker);
    cp_json_raw(viewer->out, ",\"label\":\"");
    for (cp_text rest = cp_profile_text(profile, label), literal, key; cp_next_label_part(&rest, &literal, &key);) {
        cp_json_escaped(viewer->out, "", literal);
        CP_EACH (field, fields) {
            cp_detail detail = cp_field_detail(profile, field);
            if (key.size && cp_text_equal(key, detail.key)) write_detail_value(viewer->out, &detail);
        }
    }
    cp_json_raw(viewer->out, "\"");
}

static void write_flows(cp_bytes *out, const cp_profile_marker *marker) {
    bool has_flow = marker->flow != CP_NONE,
         has_other = marker->end_flow != CP_NONE && marker->end_flow != marker->flow;
    if (has_flow) cp_json_int(out, ",\"flows\":[", marker->flow);
    if (has_other) cp_json_int(out, has_flow ? "," : ",\"flows\":[", marker->end_flow);
    if (has_flow || has_other) cp_json_raw(out, "]");
}

static void write_marker(const cp_viewer *viewer, const cp_placed_marker *placed) {
    const cprof_profile *profile = viewer->profile;
    const cp_profile_marker *marker = placed->marker;
    cp_bytes *out = viewer->out;
    cp_json_text(out, "{\"name\":", cp_profile_text(profile, marker->name));
    cp_viewer_time(out, ",\"start\":", marker->start - profile->start);
    if (cp_is_span(marker)) cp_viewer_time(out, ",\"length\":", marker->end - marker->start);
    if (placed->lane) cp_json_int(out, ",\"lane\":", placed->lane);
    if (placed->depth) cp_json_int(out, ",\"depth\":", placed->depth);
    if (marker->category) cp_json_text(out, ",\"category\":", cp_profile_text(profile, marker->category));
    if (marker->flags & CP_MARKER_PAGE) cp_json_int(out, ",\"id\":", marker - profile->pages.items + 1);
    if (marker->page != CP_NONE) cp_json_int(out, ",\"page\":", cp_page_number(marker->page));
    if (marker->flags & CP_MARKER_HAS_ERROR) cp_json_raw(out, ",\"failed\":true");
    if (marker->stack) cp_json_int(out, ",\"stack\":", viewer->stack_id[marker->stack]);
    write_flows(out, marker);
    write_label(viewer, marker);
    cp_json_details(out, ",\"details\":", profile, marker);
    cp_json_raw(out, "}");
}

void cp_viewer_write_markers(cp_viewer *viewer, uint32_t thread) {
    size_t written = 0;
    cp_json_raw(viewer->out, ",\"markers\":[");
    CP_EACH (placed, viewer->markers[thread]) {
        if (!placed->marker) continue;
        cp_json_raw(viewer->out, cp_json_comma(written++));
        write_marker(viewer, placed);
        cp_writer_drain(viewer->exporter->writer);
    }
    cp_json_raw(viewer->out, "]");
}

// ---- Counters

// Fills `kept` with the lowest and highest finite value of each run, and the last of all, in order.
static size_t choose_values(const cp_profile_counter *values, size_t count, size_t run,
                            const cp_profile_counter **kept) {
    size_t size = 0;
    for (size_t first = 0; first < count; first += run) {
        const cp_profile_counter *low = NULL, *high = NULL;
        for (const cp_profile_counter *at = values + first; at < values + CP_MIN(first + run, count); at++) {
            if (!isfinite(at->value)) continue;
            if (!low || at->value < low->value) low = at;
            if (!high || at->value > high->value) high = at;
        }
        if (low) kept[size++] = CP_MIN(low, high);
        if (low != high) kept[size++] = CP_MAX(low, high);
    }
    if (size && kept[size - 1] != &values[count - 1] && isfinite(values[count - 1].value))
        kept[size++] = &values[count - 1];
    return size;
}

void cp_viewer_write_counters(cp_viewer *viewer) {
    const cprof_profile *profile = viewer->profile;
    cp_writer *writer = viewer->exporter->writer;
    cp_bytes *out = viewer->out;
    size_t total = profile->counters.count,
           run = total > MOST_COUNTER_VALUES ? 2 * (total / MOST_COUNTER_VALUES + 1) : 1;
    const cp_profile_counter **kept;
    if (!CP_SCRATCH(viewer->exporter, kept, total)) return;
    if (run > 1)
        cp_bytes_printf(&viewer->notes, "\"Thinned: long counters show the lowest and highest of every %zu values.\",",
                        run);
    cp_json_raw(out, "\"counters\":[");
    for (size_t first = 0, end; first < total; first = end) {
        const cp_profile_counter *values = &profile->counters.items[first];
        end = cp_counter_end(profile, first);
        size_t count = choose_values(values, end - first, end - first > 100 ? run : 1, kept);
        cp_json_text(out, first ? ",{\"name\":" : "{\"name\":", cp_profile_text(profile, values->name));
        cp_json_int(out, ",\"process\":", profile->threads.items[values->thread].process);
        cp_json_raw(out, ",");
        CP_JSON_COLUMN(writer, "time", count, cp_viewer_time(out, "", kept[i]->time - profile->start));
        CP_JSON_COLUMN(writer, "value", count, cp_json_double(out, "", kept[i]->value));
        cp_json_end_table(out, count);
    }
    cp_json_raw(out, "],");
}
