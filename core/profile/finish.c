// Derives all that follows from a profile's rows.
#include "base/error.h"
#include "profile/shown.h"
#include "profile/text.h"

typedef struct {
    uint64_t major, minor, least;
    uint32_t index;
} sort_key;

static int compare_keys(const void *left, const void *right) {
    const sort_key *a = left, *b = right;
    if (a->major != b->major) return cp_compare(a->major, b->major);
    if (a->minor != b->minor) return cp_compare(a->minor, b->minor);
    return a->least != b->least ? cp_compare(a->least, b->least) : cp_compare(a->index, b->index);
}

typedef sort_key key_function(const cprof_profile *profile, const void *row, const void *context);

// A stable sort. `places`, if not NULL, gets each row's new index.
static void sort_rows(cp_builder *builder, void *rows, size_t count, size_t size, key_function *key_of,
                      const void *context, uint32_t *places) {
    sort_key *keys = cp_zeroed(&builder->failed, count, sizeof *keys);
    bool sorted = true;
    for (size_t i = 0; keys && i < count; i++) {
        keys[i] = key_of(builder->profile, (char *)rows + i * size, context);
        keys[i].index = (uint32_t)i;
        sorted = sorted && (!i || compare_keys(&keys[i - 1], &keys[i]) < 0);
    }
    char *copy = sorted ? NULL : cp_zeroed(&builder->failed, count, size);
    if (copy) {
        qsort(keys, count, sizeof *keys, compare_keys);
        memcpy(copy, rows, count * size);
        for (size_t i = 0; i < count; i++) memcpy((char *)rows + i * size, copy + keys[i].index * size, size);
    }
    for (size_t i = 0; keys && places && i < count; i++) places[keys[i].index] = (uint32_t)i;
    free(copy);
    free(keys);
}
#define SORT_ROWS(builder, array, ...)                                                                                 \
    sort_rows(builder, (array)->items, (array)->count, sizeof *(array)->items, __VA_ARGS__)

static sort_key marker_key(const cprof_profile *profile, const void *row, const void *context) {
    (void)profile, (void)context;
    const cp_profile_marker *marker = row;
    // Of pages cut to the same times, the outer one must come first.
    return (sort_key){marker->start, ~marker->end, marker->flags & CP_MARKER_PAGE && marker->page != CP_NONE};
}

static sort_key counter_key(const cprof_profile *profile, const void *row, const void *context) {
    const cp_profile_counter *counter = row;
    const uint32_t *name_ranks = context;
    return (sort_key){profile->threads.items[counter->thread].process, name_ranks[counter->name], counter->time};
}

static sort_key pause_key(const cprof_profile *profile, const void *row, const void *context) {
    (void)profile, (void)context;
    const cp_profile_pause *pause = row;
    return (sort_key){pause->process, pause->start, pause->sampling_only};
}

static int compare_names(const void *a, const void *b, void *profile) {
    return strcmp(cp_profile_string(profile, *(const cp_string *)a), cp_profile_string(profile, *(const cp_string *)b));
}

static void sort_counters(cp_builder *builder) {
    cprof_profile *profile = builder->profile;
    uint32_t *ranks = cp_zeroed(&builder->failed, profile->strings.count, sizeof *ranks);
    CP_ARRAY(cp_string) names = {0};
    for (size_t i = 0; ranks && i < profile->counters.count; i++)
        if (!ranks[profile->counters.items[i].name]++) CP_ADD(builder, &names, profile->counters.items[i].name);
    if (names.count) {
        qsort_r(names.items, names.count, sizeof *names.items, compare_names, profile);
        for (size_t i = 0; i < names.count; i++) ranks[names.items[i]] = (uint32_t)i;
        SORT_ROWS(builder, &profile->counters, counter_key, ranks, NULL);
    }
    free(names.items);
    free(ranks);
}

static int compare_samples(const void *left, const void *right) {
    const cp_profile_sample *a = left, *b = right;
    return cp_compare(a->time, b->time);
}

#define COVER(row, from, to) ((row)->start = CP_MIN((row)->start, from), (row)->end = CP_MAX((row)->end, to))

static void finish_samples(cp_shower *shower, const uint32_t *page_places) {
    cprof_profile *profile = shower->builder->profile;
    uint64_t running = 0, running_cpu = 0;
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        cp_profile_thread thread = profile->threads.items[i];
        if (!thread.sample_count) continue;
        cp_profile_sample *samples = profile->samples.items + thread.first_sample;
        bool sorted = true, real = !(thread.flags & (CP_THREAD_TASK | CP_THREAD_SHORT_LIVED));
        thread.wall = thread.cpu = 0;
        for (cp_profile_sample *sample = samples; sample < samples + thread.sample_count; sample++) {
            sample->thread = i;
            sample->stack = cp_show_sample(shower, sample);
            if (sample->page != CP_NONE) sample->page = page_places[sample->page];
            thread.wall += sample->wall;
            thread.cpu += sample->cpu;
            if (real && sample->state == CP_STATE_RUNNING) running++, running_cpu += sample->cpu;
            COVER(&thread, cp_sample_start(&thread, sample), sample->time);
            sorted &= sample == samples || sample[-1].time <= sample->time;
        }
        if (!sorted) qsort(samples, thread.sample_count, sizeof *samples, compare_samples);
        if (!(thread.flags & CP_THREAD_TASK)) profile->stats.wall += thread.wall, profile->stats.cpu += thread.cpu;
        profile->threads.items[i] = thread;
    }
    profile->stats.rate = running_cpu ? (double)running * 1e9 / (double)running_cpu : 0;
}

static void note_activity(cprof_profile *profile, uint32_t thread, uint64_t start, uint64_t end, cp_string category) {
    cp_profile_thread *row = &profile->threads.items[thread];
    COVER(row, start, end);
    // A thread gets these markers just by starting.
    if (row->flags & CP_THREAD_PARKED && !cp_is_listed("handover|gc", '|', cp_profile_string(profile, category)))
        row->flags &= ~CP_THREAD_PARKED;
}

static void finish_markers(cp_shower *shower, cp_profile_markers *markers, const uint32_t *page_places) {
    for (size_t i = 0; i < markers->count; i++) {
        cp_profile_marker *marker = &markers->items[i];
        marker->stack = cp_show_stack(shower, marker->recorded_stack);
        if (marker->page != CP_NONE) marker->page = page_places[marker->page];
        if (marker->flags & CP_MARKER_PAGE && marker->page >= i) marker->page = CP_NONE; // so no cycle can form
        note_activity(shower->builder->profile, marker->thread, marker->start, marker->end, marker->category);
    }
}

static void finish_calls(cp_shower *shower) {
    cprof_profile *profile = shower->builder->profile;
    for (size_t i = 0; i < profile->calls.count; i++) {
        cp_profile_calls *row = &profile->calls.items[i];
        row->stack = cp_show_stack(shower, row->recorded_stack);
        uint32_t caller = cp_show_stack(shower, profile->recorded_stacks.items[row->recorded_stack].parent);
        row->count = row->stack && row->stack != caller ? row->recorded_count : 0;
        if (row->count) profile->threads.items[row->thread].flags &= ~CP_THREAD_PARKED;
        COVER(&profile->threads.items[row->thread], row->time, row->time);
    }
}

// `open` has, for each flow id, 1 + the flow that it now continues.
static uint32_t join_flow(cp_builder *builder, uint32_t *open, uint32_t id, const cp_profile_marker *marker,
                          bool ends) {
    if (id == CP_NONE) return CP_NONE;
    cprof_profile *profile = builder->profile;
    if (!open[id]) {
        if (!CP_ADD(builder, &profile->flows, (cp_profile_flow){builder->flow_ids.items[id], marker->start}))
            return CP_NONE;
        open[id] = (uint32_t)profile->flows.count;
    }
    uint32_t index = open[id] - 1;
    cp_profile_flow *flow = &profile->flows.items[index];
    flow->end = CP_MAX(flow->end, marker->end);
    flow->member_count++;
    flow->ended = ends;
    if (ends) open[id] = 0;
    return index;
}

static void join_flows(cp_builder *builder) {
    cprof_profile *profile = builder->profile;
    uint32_t *open = cp_zeroed(&builder->failed, builder->flow_ids.count, sizeof *open), members = 0;
    for (size_t i = 0; open && i < profile->markers.count; i++) {
        cp_profile_marker *marker = &profile->markers.items[i];
        marker->flow =
            join_flow(builder, open, marker->flow == marker->end_flow ? CP_NONE : marker->flow, marker, false);
        marker->end_flow = join_flow(builder, open, marker->end_flow, marker, true);
    }
    free(open);
    for (size_t i = 0; i < profile->flows.count; i++) {
        profile->flows.items[i].first_member = members;
        members += profile->flows.items[i].member_count;
        profile->flows.items[i].member_count = 0;
    }
    if (!members || builder->failed || (builder->failed = !CP_RESERVE(&profile->flow_members, members))) return;
    profile->flow_members.count = members;
    for (size_t i = 0; i < 2 * profile->markers.count; i++) {
        uint32_t index = i % 2 ? profile->markers.items[i / 2].end_flow : profile->markers.items[i / 2].flow;
        if (index == CP_NONE) continue;
        cp_profile_flow *flow = &profile->flows.items[index];
        profile->flow_members.items[flow->first_member + flow->member_count++] = (uint32_t)(i / 2);
    }
}

static void finish_threads(cprof_profile *profile) {
    for (size_t i = 0; i < profile->counters.count; i++) {
        const cp_profile_counter *counter = &profile->counters.items[i];
        note_activity(profile, counter->thread, counter->time, counter->time, 0);
    }
    bool any_parked = false, any_other = false;
    for (size_t i = 0; i < profile->threads.count; i++) {
        const cp_profile_thread *thread = &profile->threads.items[i];
        COVER(&profile->processes.items[thread->process], thread->start, thread->end);
        if (thread->sample_count) *(thread->flags & CP_THREAD_PARKED ? &any_parked : &any_other) = true;
    }
    if (any_parked && !any_other) profile->show |= CP_SHOW_IDLE; // they are what was asked for
    uint64_t start = profile->start;
    for (size_t i = 0; i < profile->processes.count; i++)
        COVER(profile, profile->processes.items[i].start, profile->processes.items[i].end);
    if (profile->unix_start) profile->unix_start -= start - profile->start;
}

cprof_status cp_builder_finish(cp_builder *builder, cprof_profile **finished) {
    cprof_profile *profile = builder->profile;
    uint32_t *page_places = cp_zeroed(&builder->failed, profile->pages.count, sizeof *page_places);
    cp_shower shower;
    cp_shower_open(&shower, builder);
    if (!builder->failed) {
        SORT_ROWS(builder, &profile->pages, marker_key, NULL, page_places);
        SORT_ROWS(builder, &profile->markers, marker_key, NULL, NULL);
        SORT_ROWS(builder, &profile->pauses, pause_key, NULL, NULL);
        sort_counters(builder);
        finish_samples(&shower, page_places);
        finish_markers(&shower, &profile->pages, page_places);
        finish_markers(&shower, &profile->markers, page_places);
        finish_calls(&shower);
        join_flows(builder);
        finish_threads(profile);
    }
    cp_shower_close(&shower);
    free(page_places);
    bool failed = builder->failed;
    if (!failed) *finished = profile, builder->profile = NULL;
    cp_builder_abandon(builder);
    return failed ? cp_out_of_memory() : CPROF_OK;
}
