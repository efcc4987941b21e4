// The rows of the viewer's timeline: the samples themselves or, when they are too many, groups of neighbours.
// A group keeps its time in each state exactly, under one stack that is drawn by lot in proportion to time.
#include "export/viewer.h"

#include "base/map.h"

#include <stdlib.h>

enum { MOST_ROWS = 500000 };
typedef enum { RUNNING, HOLDING_GIL, WAITING, WAITING_FOR_GIL, STATES } row_state;

typedef struct {
    uint64_t start, wall, cpu;
    const cp_profile_sample *sample; // whose stack and page it has
} row;

static row_state state_of(const cp_profile_sample *sample) {
    if (sample->gil != CP_GIL_UNNEEDED) return sample->gil == CP_GIL_HOLDING ? HOLDING_GIL : WAITING_FOR_GIL;
    return sample->state == CP_STATE_WAITING ? WAITING : RUNNING;
}

// Takes the next group from `samples`, and returns how many rows it made, which lie end to end.
static size_t take_group(const cp_profile_thread *thread, cp_samples *samples, uint64_t group_time, row rows[STATES]) {
    row by_state[STATES] = {0};
    uint64_t start = cp_sample_start(thread, samples->items), limit = start + group_time;
    do {
        const cp_profile_sample *sample = samples->items++;
        row *to = &by_state[state_of(sample)];
        to->wall += sample->wall;
        to->cpu += sample->cpu;
        uint64_t lot = (uint64_t)((unsigned __int128)cp_mix(sample->thread, sample->time) * to->wall >> 64);
        if (!to->sample || lot < sample->wall) to->sample = sample;
    } while (--samples->count && group_time && samples->items->time <= limit);
    size_t count = 0;
    for (const row *made = by_state; made < by_state + STATES; made++) {
        if (!made->sample) continue;
        rows[count++] = (row){start, made->wall, made->cpu, made->sample};
        start += cp_is_tasks(thread) ? 0 : made->wall;
    }
    return count;
}

static size_t count_rows(const cp_viewer *viewer) {
    size_t count = 0;
    row rows[STATES];
    CP_EACH_SHOWN_THREAD (thread, viewer->profile) {
        cp_samples samples = cp_thread_samples(viewer->profile, thread);
        if (!viewer->group_time) count += samples.count;
        while (viewer->group_time && samples.count) count += take_group(thread, &samples, viewer->group_time, rows);
    }
    return count;
}

void cp_viewer_plan_rows(cp_viewer *viewer) {
    uint64_t length = viewer->profile->end - viewer->profile->start;
    for (size_t count; (count = count_rows(viewer)) > MOST_ROWS && viewer->group_time <= length;) {
        uint64_t present = CP_MAX(viewer->group_time, cp_counting_interval(viewer->profile));
        viewer->group_time = present * (count / MOST_ROWS + 1);
    }
    if (!viewer->group_time) return;
    cp_json_fixed(&viewer->notes, "\"Thinned: the timeline joins samples into steps of ", (int64_t)viewer->group_time,
                  6);
    cp_json_raw(&viewer->notes, " ms, so a selected time's stacks are estimates. Totals of whole threads are exact. "
                                "For a range in full, use cprof view --from T --to T.\",");
}

static uint64_t row_end(const cp_viewer *viewer, const row *rows, size_t count) {
    return count ? rows[count - 1].start + rows[count - 1].wall : viewer->profile->start;
}

void cp_viewer_write_rows(cp_viewer *viewer, const cp_profile_thread *thread) {
    cp_writer *writer = viewer->exporter->writer;
    cp_bytes *out = viewer->out;
    CP_ARRAY(row) made = {0};
    cp_samples samples = cp_thread_samples(viewer->profile, thread);
    while (samples.count && cp_allocated(viewer->exporter, CP_RESERVE(&made, made.count + STATES)))
        made.count += take_group(thread, &samples, viewer->group_time, made.items + made.count);
    const row *rows = made.items;
    cp_json_raw(out, ",\"rows\":{");
    CP_JSON_COLUMN(writer, "gap", made.count, cp_viewer_time(out, "", rows[i].start - row_end(viewer, rows, i)));
    CP_JSON_COLUMN(writer, "wall", made.count, cp_viewer_time(out, "", rows[i].wall));
    CP_JSON_COLUMN(writer, "cpu", made.count, cp_viewer_time(out, "", rows[i].cpu));
    CP_JSON_COLUMN(writer, "stack", made.count, cp_json_int(out, "", viewer->stack_id[rows[i].sample->stack]));
    CP_JSON_COLUMN(writer, "state", made.count, cp_json_int(out, "", state_of(rows[i].sample)));
    CP_JSON_COLUMN(writer, "page", made.count, cp_json_int(out, "", cp_page_number(rows[i].sample->page)));
    cp_json_end_table(out, made.count);
    free(made.items);
}
