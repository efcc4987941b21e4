// Markers for the Firefox Profiler, and the schemas that describe their payloads.
#include "export/firefox.h"

#include <math.h>

enum { MAX_SCHEMA_FIELDS = 48, SCHEMAS_TO_TRY = 256 };

typedef struct {
    const char *prefix; // of the key
    cp_text key, label;
    const char *format;
} schema_field;

typedef struct {
    schema_field field;
    cp_detail value;
} payload_item;

typedef struct {
    cp_text type;
    cp_string label; // of a user's marker type
    bool stack_based;
    size_t count;
    payload_item items[CP_MAX_DETAILS + 2];
} payload;

// Markers of one type share a schema, which has all their fields. Where a key's format differs, the type gets another
// schema, with a number after its name.
struct cp_firefox_schema {
    cp_text type;
    cp_string label;
    bool stack_based;
    size_t number, count;
    schema_field fields[MAX_SCHEMA_FIELDS];
};

static bool is_among(cp_text word, const char *list) {
    for (cp_text item; cp_next_item(&list, ' ', &item);)
        if (cp_text_equal(item, word)) return true;
    return false;
}

static const char *key_prefix(cp_text key) {
    static const char reserved[] = "type cause innerWindowID name flow terminatingFlow spanError wasCut __proto__";
    return is_among(key, reserved) ? "field:" : "";
}

// The consumer reads the payloads of these types by rules of its own.
static bool is_reserved_type(cp_text type) {
    return is_among(type, "tracing Network IPC CompositorScreenshot GCMajor GCMinor GCSlice FileIO Jank Styles Log Url "
                          "DOMEvent PreferenceRead UserTiming __proto__ constructor");
}

static void add_own(payload *to, const char *key, const char *label, const char *format, cp_detail value) {
    to->items[to->count++] = (payload_item){{"", cp_text_of(key), cp_text_of(label), format}, value};
}

static cp_detail text_value(cp_text text) { return (cp_detail){.type = CPROF_FIELD_TEXT, .text = text}; }

static cp_detail flow_value(cp_firefox *firefox, uint32_t flow) {
    return (cp_detail){.type = CPROF_FIELD_INT,
                       .integer = cp_number(&firefox->strings, (uint32_t)firefox->profile->strings.count + flow)};
}

static void add_field(payload *to, cp_detail value) {
    if (value.type == CPROF_FIELD_BOOL) {
        value.text = cp_text_of(value.integer ? "true" : "false");
        value.type = CPROF_FIELD_TEXT;
    }
    // Numbers that JSON cannot hold are written as strings.
    const char *format = "string";
    if (value.type == CPROF_FIELD_INT && cp_json_holds(value.integer)) format = "integer";
    if (value.type == CPROF_FIELD_DOUBLE && isfinite(value.real)) format = "decimal";
    to->items[to->count++] = (payload_item){{key_prefix(value.key), value.key, value.key, format}, value};
}

static const char *builtin_type(const cp_profile_marker *marker, bool stack_based) {
    static const char *const names[4][3] = {
        {"Marker", "StackMarker", "TextMarker"},
        {"FlowMarker", "FlowStackMarker", "FlowTextMarker"},
        {"TerminatingFlowMarker", "TerminatingFlowStackMarker", "TerminatingFlowTextMarker"},
        {"TwoFlowMarker", "TwoFlowStackMarker", "TwoFlowTextMarker"},
    };
    return names[(marker->flow != CP_NONE) + 2 * (marker->end_flow != CP_NONE)]
                [marker->flags & CP_MARKER_HAS_TEXT ? 2 : stack_based];
}

static void make_payload(cp_firefox *firefox, const cp_placed_marker *placed, payload *made) {
    const cprof_profile *profile = firefox->profile;
    const cp_profile_marker *marker = placed->marker;
    bool has_text = marker->flags & CP_MARKER_HAS_TEXT, has_flow = marker->flow != CP_NONE;
    made->stack_based = cp_is_span(marker) && !placed->lane && !has_text;
    made->type = cp_text_of(builtin_type(marker, made->stack_based));
    made->label = 0;
    made->count = 0;
    if (marker->type != CP_NONE) {
        made->type = cp_profile_text(profile, profile->marker_types.items[marker->type].name);
        made->label = profile->marker_types.items[marker->type].label;
    }
    if (has_text) add_own(made, "name", "Details", "string", text_value(cp_profile_text(profile, marker->text)));
    if (has_flow) add_own(made, "flow", "Flow", "flow-id", flow_value(firefox, marker->flow));
    if (marker->end_flow != CP_NONE) {
        // Gecko's TerminatingFlowStackMarker calls its field "flow".
        bool plain_key = made->stack_based && !has_flow && marker->type == CP_NONE;
        add_own(made, plain_key ? "flow" : "terminatingFlow", "Terminating flow", "terminating-flow-id",
                flow_value(firefox, marker->end_flow));
    }
    if (marker->flags & CP_MARKER_HAS_ERROR)
        add_own(made, "spanError", "Error", "string", text_value(cp_profile_text(profile, marker->error)));
    if (marker->flags & (CP_MARKER_CUT | CP_MARKER_TEXT_CUT)) {
        const char *what = !(marker->flags & CP_MARKER_CUT)     ? "text"
                           : marker->flags & CP_MARKER_TEXT_CUT ? "time and text"
                                                                : "time";
        add_own(made, "wasCut", "Cut short", "string", text_value(cp_text_of(what)));
    }
    cp_fields fields = cp_marker_fields(profile, marker);
    CP_EACH (field, fields)
        if (made->count < CP_COUNT(made->items)) add_field(made, cp_field_detail(profile, field));
}

// ---- Schemas

static const schema_field *find_field(const cp_firefox_schema *schema, const char *prefix, cp_text key) {
    for (size_t i = 0; i < schema->count; i++)
        if (*schema->fields[i].prefix == *prefix && cp_text_equal(schema->fields[i].key, key))
            return &schema->fields[i];
    return NULL;
}

static bool fits(const cp_firefox_schema *schema, const payload *data) {
    if (schema->stack_based != data->stack_based || schema->label != data->label) return false;
    size_t count = schema->count;
    for (size_t i = 0; i < data->count; i++) {
        const schema_field *wanted = &data->items[i].field, *found = find_field(schema, wanted->prefix, wanted->key);
        if (found && strcmp(found->format, wanted->format) != 0) return false;
        count += !found;
    }
    return count <= MAX_SCHEMA_FIELDS;
}

static cp_firefox_schema *find_or_add_schema(cp_firefox *firefox, const payload *data) {
    size_t count = firefox->schemas.count, tried = CP_MIN(count, SCHEMAS_TO_TRY);
    bool name_taken = tried < count || is_reserved_type(data->type);
    for (size_t i = count - tried; i < count; i++) {
        cp_firefox_schema *schema = &firefox->schemas.items[i];
        if (!cp_text_equal(schema->type, data->type)) continue;
        if (fits(schema, data)) return schema;
        name_taken = true;
    }
    cp_firefox_schema added = {data->type, data->label, data->stack_based, name_taken ? count + 1 : 0};
    return cp_allocated(firefox->exporter, CP_PUSH(&firefox->schemas, added)) ? &firefox->schemas.items[count] : NULL;
}

static const cp_firefox_schema *schema_for(cp_firefox *firefox, const payload *data) {
    // Equal texts have one address here, but for the odd literal, which costs no more than a second search.
    uint64_t shape = cp_mix(cp_mix((uintptr_t)data->type.data, data->label), data->stack_based);
    for (size_t i = 0; i < data->count; i++)
        shape = cp_mix(cp_mix(shape, (uintptr_t)data->items[i].field.key.data), (uintptr_t)data->items[i].field.format);
    uint64_t known = cp_map_get(&firefox->schema_by_shape, shape);
    if (known) return &firefox->schemas.items[known - 1];
    cp_firefox_schema *schema = find_or_add_schema(firefox, data);
    if (!schema) return NULL;
    for (size_t i = 0; i < data->count; i++) {
        const schema_field *field = &data->items[i].field;
        if (!find_field(schema, field->prefix, field->key)) schema->fields[schema->count++] = *field;
    }
    cp_allocated(firefox->exporter, cp_map_put(&firefox->schema_by_shape, shape, schema - firefox->schemas.items + 1));
    return schema;
}

static void write_type(cp_bytes *out, const char *before, const cp_firefox_schema *schema) {
    cp_json_raw(out, before);
    cp_json_escaped(out, "\"", schema->type);
    if (schema->number) cp_json_int(out, " #", (int64_t)schema->number);
    cp_json_raw(out, "\"");
}

static void write_key(cp_bytes *out, const char *before, const schema_field *field, const char *after) {
    cp_json_raw(out, before);
    cp_json_escaped(out, field->prefix, field->key);
    cp_json_raw(out, after);
}

// "{sql}" becomes "{marker.data.sql}". Other braces would be read as lookups too, so they become parentheses.
static void write_label(cp_bytes *out, const cp_firefox_schema *schema, cp_text label) {
    for (cp_text literal, key; cp_next_label_part(&label, &literal, &key);) {
        for (const char *at = literal.data; at < literal.data + literal.size; at++)
            cp_json_escaped(out, "", (cp_text){*at == '{' ? "(" : *at == '}' ? ")" : at, 1});
        const schema_field *field = key.size ? find_field(schema, key_prefix(key), key) : NULL;
        if (field) write_key(out, "{marker.data.", field, "}");
    }
}

static void write_labels(const cp_firefox *firefox, const cp_firefox_schema *schema) {
    static const char *const keys[] = {",\"tableLabel\":\"", ",\"chartLabel\":\""};
    bool has_text = find_field(schema, "", cp_text_of("name"));
    for (size_t i = 0; i < CP_COUNT(keys) && (schema->label || has_text); i++) {
        cp_json_raw(firefox->out, keys[i]);
        if (schema->label) write_label(firefox->out, schema, cp_profile_text(firefox->profile, schema->label));
        cp_json_raw(firefox->out, schema->label ? "\"" : "{marker.data.name}\"");
    }
}

void cp_firefox_write_schemas(cp_firefox *firefox) {
    cp_bytes *out = firefox->out;
    CP_JSON_COLUMN(firefox->writer, "markerSchema", firefox->schemas.count, {
        const cp_firefox_schema *schema = &firefox->schemas.items[i];
        write_type(out, "{\"name\":", schema);
        write_labels(firefox, schema);
        if (schema->stack_based) cp_json_raw(out, ",\"isStackBased\":true");
        cp_json_raw(out, ",\"display\":[\"marker-chart\",\"marker-table\"],\"fields\":[");
        for (size_t f = 0; f < schema->count; f++) {
            write_key(out, f ? ",{\"key\":\"" : "{\"key\":\"", &schema->fields[f], "\"");
            cp_json_text(out, ",\"label\":", schema->fields[f].label);
            cp_json_string(out, ",\"format\":", schema->fields[f].format);
            cp_json_raw(out, "}");
        }
        cp_json_raw(out, "]}");
    });
}

// ---- The table

static void write_data(cp_firefox *firefox, const cp_placed_marker *placed) {
    const cp_profile_marker *marker = placed->marker;
    cp_bytes *out = firefox->out;
    payload data;
    make_payload(firefox, placed, &data);
    const cp_firefox_schema *schema = schema_for(firefox, &data);
    if (!schema) return;
    write_type(out, "{\"type\":", schema);
    for (size_t i = 0; i < data.count; i++) {
        write_key(out, ",\"", &data.items[i].field, "\":");
        cp_json_detail(out, "", &data.items[i].value);
    }
    uint32_t page = marker->flags & CP_MARKER_PAGE ? (uint32_t)(marker - firefox->profile->pages.items) : marker->page;
    if (page != CP_NONE) cp_json_int(out, ",\"innerWindowID\":", page + 1);
    if (marker->stack) {
        cp_json_int(out, ",\"cause\":{\"tid\":", firefox->ids.tids[marker->thread]);
        cp_firefox_time(firefox, ",\"time\":", marker->start);
        cp_json_int(out, ",\"stack\":", marker->stack - 1);
        cp_json_raw(out, "}");
    }
    cp_json_raw(out, "}");
}

static uint32_t category_of(cp_firefox *firefox, const cp_profile_marker *marker) {
    return marker->category ? CP_FIREFOX_CATEGORIES + cp_number(&firefox->categories, marker->category)
                            : CP_FIREFOX_OTHER;
}

static void write_end_time(const cp_firefox *firefox, const cp_profile_marker *marker) {
    if (cp_is_span(marker)) return cp_firefox_time(firefox, "", marker->end);
    cp_json_raw(firefox->out, "null");
}

void cp_firefox_write_markers(cp_firefox *firefox, uint32_t thread) {
    const cp_placed_marker *rows = firefox->markers[thread].items;
    size_t count = firefox->markers[thread].count;
    cp_json_raw(firefox->out, ",\"markers\":{");
    CP_JSON_COLUMN(firefox->writer, "name", count,
                   cp_firefox_cell(firefox, cp_number(&firefox->strings, rows[i].marker->name)));
    CP_JSON_COLUMN(firefox->writer, "startTime", count, cp_firefox_time(firefox, "", rows[i].marker->start));
    CP_JSON_COLUMN(firefox->writer, "endTime", count, write_end_time(firefox, rows[i].marker));
    CP_JSON_COLUMN(firefox->writer, "phase", count, cp_firefox_cell(firefox, cp_is_span(rows[i].marker)));
    CP_JSON_COLUMN(firefox->writer, "category", count, cp_firefox_cell(firefox, category_of(firefox, rows[i].marker)));
    CP_JSON_COLUMN(firefox->writer, "data", count, write_data(firefox, &rows[i]));
    cp_json_end_table(firefox->out, count);
}
