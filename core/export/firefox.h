// The Firefox Profiler's processed format: what firefox.c and firefox_markers.c share.
#pragma once
#include "base/map.h"
#include "export/columns.h"
#include "export/markers.h"

// The markers' own categories follow these.
enum { CP_FIREFOX_OTHER, CP_FIREFOX_PYTHON, CP_FIREFOX_LUA, CP_FIREFOX_NATIVE, CP_FIREFOX_CATEGORIES };

typedef struct cp_firefox_schema cp_firefox_schema;

typedef struct {
    cp_exporter *exporter;
    const cprof_profile *profile;
    cp_writer *writer;
    cp_bytes *out;
    cp_unique_ids ids;
    cp_numbering strings;    // the profile's strings, then one for each of its flows
    cp_numbering categories; // of markers, by string
    cp_thread_markers *markers;
    CP_ARRAY(cp_firefox_schema) schemas;
    cp_map schema_by_shape;
} cp_firefox;

void cp_firefox_write_markers(cp_firefox *firefox, uint32_t thread);
// After all the markers.
void cp_firefox_write_schemas(cp_firefox *firefox);

// Milliseconds since the start.
static inline void cp_firefox_time(const cp_firefox *firefox, const char *before, uint64_t time) {
    cp_json_fixed(firefox->out, before, (int64_t)(time - firefox->profile->start), 6);
}

// A negative `value` is null.
static inline void cp_firefox_cell(const cp_firefox *firefox, int64_t value) {
    if (value < 0) cp_json_raw(firefox->out, "null");
    if (value >= 0) cp_json_int(firefox->out, "", value);
}
