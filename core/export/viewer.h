// The data of the viewer's page, which viewer/profile.js reads. Times are microseconds since the profile's start.
// Each part has a budget, so the page stays small however long the profile is; what is thinned to fit is stated.
#pragma once
#include "export/columns.h"
#include "export/markers.h"

typedef struct {
    uint32_t stack;
    cp_sums sums;
} cp_stack_total;

typedef struct {
    cp_exporter *exporter;
    const cprof_profile *profile;
    cp_bytes *out;
    cp_bytes notes; // JSON strings, each followed by a comma

    CP_ARRAY(cp_stack_total) totals; // thread by thread
    size_t *first_total;             // by thread, and one more
    uint32_t *stack_id;              // by stack: its number in the page
    cp_tally merged;                 // a thread's totals, by those numbers
    cp_numbering frames;

    uint64_t group_time; // samples within this much time share rows; 0 when each has its own
    cp_thread_markers *markers;
} cp_viewer;

cprof_status cp_viewer_write_data(cp_exporter *exporter);

// Writes "stacks", "frames" and "functions". The rest needs this done first.
bool cp_viewer_write_calls(cp_viewer *viewer);
// Writes a thread's "totals".
void cp_viewer_write_totals(cp_viewer *viewer, uint32_t thread);

void cp_viewer_plan_rows(cp_viewer *viewer);
// Writes a thread's "rows".
void cp_viewer_write_rows(cp_viewer *viewer, const cp_profile_thread *thread);

bool cp_viewer_plan_markers(cp_viewer *viewer);
// Writes a thread's "markers".
void cp_viewer_write_markers(cp_viewer *viewer, uint32_t thread);
// Writes "counters".
void cp_viewer_write_counters(cp_viewer *viewer);

static inline void cp_viewer_time(cp_bytes *out, const char *before, uint64_t nanoseconds) {
    cp_json_fixed(out, before, (int64_t)nanoseconds, 3);
}
