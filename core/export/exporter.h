// What the formats share: the filtered profile and its options, scratch memory, and a few ways to walk samples.
#pragma once
#include "base/error.h"
#include "export/export.h"
#include "profile/shown.h"
#include "profile/view.h"

typedef struct {
    const cprof_profile *profile;
    const cprof_profile *baseline; // or NULL
    const cp_export_job *job;
    cp_weight weight;
    bool lines, by_thread, no_source;
    cp_writer *writer;
    cp_bytes *out; // the writer's
    CP_ARRAY(void *) scratch;
} cp_exporter;

cprof_status cp_write_chrome(cp_exporter *exporter);
cprof_status cp_write_firefox(cp_exporter *exporter);
cprof_status cp_write_folded(cp_exporter *exporter);
cprof_status cp_write_html(cp_exporter *exporter);
cprof_status cp_write_perfetto(cp_exporter *exporter);
cprof_status cp_write_pprof(cp_exporter *exporter);
cprof_status cp_write_pstats(cp_exporter *exporter);
cprof_status cp_write_speedscope(cp_exporter *exporter);
cprof_status cp_write_svg(cp_exporter *exporter);

// Fails the export for lack of memory unless `allocated`, which it returns.
static inline bool cp_allocated(cp_exporter *exporter, bool allocated) {
    exporter->out->failed |= !allocated;
    return allocated;
}
// Zeroed memory that lasts until the export ends, or NULL.
void *cp_scratch(cp_exporter *exporter, size_t count, size_t size);
#define CP_SCRATCH(exporter, pointer, count) ((pointer) = cp_scratch(exporter, count, sizeof *(pointer)))
void cp_free_scratch(cp_exporter *exporter);

#define CP_EACH(item, array)                                                                                           \
    for (__typeof__(*(array).items) *item = (array).items; (item) && (item) < (array).items + (array).count; (item)++)
#define CP_EACH_SHOWN_THREAD(thread, profile)                                                                          \
    CP_EACH (thread, (profile)->threads)                                                                               \
        if (cp_thread_shown(profile, thread))

typedef struct {
    const cp_profile_sample *items;
    size_t count;
} cp_samples;

static inline cp_samples cp_thread_samples(const cprof_profile *profile, const cp_profile_thread *thread) {
    return (cp_samples){thread->sample_count ? profile->samples.items + thread->first_sample : NULL,
                        thread->sample_count};
}
static inline uint32_t cp_thread_index(const cprof_profile *profile, const cp_profile_thread *thread) {
    return (uint32_t)(thread - profile->threads.items);
}
// What one sample is worth in the formats that count them.
static inline uint64_t cp_counting_interval(const cprof_profile *profile) {
    return profile->interval ? profile->interval : CP_MILLISECOND;
}

// Such a thread's samples are instants, and their wall time, summed over concurrent tasks, may exceed the run's.
static inline bool cp_is_tasks(const cp_profile_thread *thread) { return thread->flags & CP_THREAD_TASK; }
// What a thread's weights are divided by where they must fit on a timeline: 1, but for such a thread.
static inline uint64_t cp_timeline_divisor(const cprof_profile *profile, const cp_profile_thread *thread) {
    return cp_is_tasks(thread) ? thread->wall / (profile->end - profile->start + 1) + 1 : 1;
}
// Appends the thread's name, which mentions that divisor.
void cp_add_timeline_name(cp_bytes *out, const cprof_profile *profile, const cp_profile_thread *thread);

// Turns times into whole units and carries the rounding forward, so that the units add up.
typedef struct {
    uint64_t unit, carried;
} cp_rounding;

static inline cp_rounding cp_rounding_to(uint64_t unit) { return (cp_rounding){unit, unit / 2}; }
static inline uint64_t cp_round(cp_rounding *rounding, uint64_t time) {
    time += rounding->carried;
    rounding->carried = time % rounding->unit;
    return time / rounding->unit;
}

// Numbers the rows of a table from 0 in the order of their first use, so that unused ones are never written.
typedef struct {
    uint32_t *numbers; // by row: its number plus 1
    uint32_t *rows;    // by number
    uint32_t count;
} cp_numbering;

bool cp_numbering_init(cp_exporter *exporter, cp_numbering *numbering, size_t row_count);
void cp_numbering_clear(cp_numbering *numbering);
static inline uint32_t cp_number(cp_numbering *numbering, uint32_t row) {
    if (!numbering->numbers[row]) {
        numbering->rows[numbering->count] = row;
        numbering->numbers[row] = ++numbering->count;
    }
    return numbering->numbers[row] - 1;
}

// One thread's samples, summed by stack.
typedef struct {
    uint64_t wall, cpu, gil, weight;
} cp_sums;
typedef struct {
    cp_numbering stacks;
    cp_sums *sums; // by number
} cp_tally;

bool cp_tally_init(cp_exporter *exporter, cp_tally *tally, const cprof_profile *profile);
void cp_tally_thread(const cp_exporter *exporter, cp_tally *tally, cp_samples samples);

// A thread's CPU time so far, often enough to draw and at its last sample. Start with only `samples` set.
typedef struct {
    cp_samples samples;
    size_t taken;
    uint64_t time, total;
} cp_cpu_steps;

bool cp_next_cpu_step(cp_cpu_steps *steps);

// The ids of processes and threads, for consumers that take an id to name one only. An id that was used before, or is
// missing, is replaced by one above Linux's limit. All are below CP_SPARE_IDS.
typedef struct {
    uint32_t *pids, *tids;
} cp_unique_ids;
enum { CP_SPARE_IDS = 1 << 26 };

bool cp_unique_ids_init(cp_exporter *exporter, cp_unique_ids *ids);

// The values from `first` on that belong to one counter of one process end before the result.
size_t cp_counter_end(const cprof_profile *profile, size_t first);
