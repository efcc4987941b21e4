#include "export/exporter.h"

#include "base/map.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LINUX_ID_LIMIT = 1 << 22, FIRST_MADE_UP_TID = 1 << 23, FIRST_MADE_UP_PID = 1 << 25 };

void *cp_scratch(cp_exporter *exporter, size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (cp_allocated(exporter, memory && CP_PUSH(&exporter->scratch, memory))) return memory;
    free(memory);
    return NULL;
}

void cp_free_scratch(cp_exporter *exporter) {
    CP_EACH (memory, exporter->scratch) free(*memory);
    free(exporter->scratch.items);
}

void cp_add_timeline_name(cp_bytes *out, const cprof_profile *profile, const cp_profile_thread *thread) {
    uint64_t divisor = cp_timeline_divisor(profile, thread);
    cp_bytes_printf(out, "%s", cp_profile_string(profile, thread->name));
    if (divisor > 1) cp_bytes_printf(out, " (1/%" PRIu64 " of the tasks' summed time)", divisor);
}

bool cp_numbering_init(cp_exporter *exporter, cp_numbering *numbering, size_t row_count) {
    numbering->count = 0;
    return CP_SCRATCH(exporter, numbering->numbers, row_count) && CP_SCRATCH(exporter, numbering->rows, row_count);
}

void cp_numbering_clear(cp_numbering *numbering) {
    while (numbering->count) numbering->numbers[numbering->rows[--numbering->count]] = 0;
}

bool cp_tally_init(cp_exporter *exporter, cp_tally *tally, const cprof_profile *profile) {
    return cp_numbering_init(exporter, &tally->stacks, profile->stacks.count) &&
           CP_SCRATCH(exporter, tally->sums, profile->stacks.count);
}

void cp_tally_thread(const cp_exporter *exporter, cp_tally *tally, cp_samples samples) {
    memset(tally->sums, 0, tally->stacks.count * sizeof *tally->sums);
    cp_numbering_clear(&tally->stacks);
    CP_EACH (sample, samples) {
        cp_sums *sums = &tally->sums[cp_number(&tally->stacks, sample->stack)];
        sums->wall += sample->wall;
        sums->cpu += sample->cpu;
        sums->gil += cp_sample_weight(sample, CP_WEIGHT_GIL);
        sums->weight += cp_sample_weight(sample, exporter->weight);
    }
}

bool cp_next_cpu_step(cp_cpu_steps *steps) {
    const cp_profile_sample *samples = steps->samples.items;
    if (steps->taken == steps->samples.count) return false;
    uint64_t due = steps->time + 10 * CP_MILLISECOND;
    do steps->total += samples[steps->taken++].cpu;
    while (steps->taken < steps->samples.count && samples[steps->taken].time <= due);
    steps->time = samples[steps->taken - 1].time;
    return true;
}

static uint32_t claim(cp_exporter *exporter, cp_map *taken, uint64_t id, size_t otherwise) {
    if (!id || id > LINUX_ID_LIMIT || cp_map_get(taken, id)) return (uint32_t)otherwise;
    cp_allocated(exporter, cp_map_put(taken, id, 1));
    return (uint32_t)id;
}

bool cp_unique_ids_init(cp_exporter *exporter, cp_unique_ids *ids) {
    const cprof_profile *profile = exporter->profile;
    bool *has_leader;
    if (!CP_SCRATCH(exporter, ids->pids, profile->processes.count) ||
        !CP_SCRATCH(exporter, ids->tids, profile->threads.count) ||
        !CP_SCRATCH(exporter, has_leader, profile->processes.count))
        return false;
    cp_map taken = {0};
    for (size_t i = 0; i < profile->processes.count; i++)
        ids->pids[i] = claim(exporter, &taken, profile->processes.items[i].pid, FIRST_MADE_UP_PID + i);
    for (size_t i = 0; i < profile->threads.count; i++) {
        const cp_profile_thread *thread = &profile->threads.items[i];
        uint64_t tid = thread->flags & (CP_THREAD_TASK | CP_THREAD_SHORT_LIVED) ? 0 : thread->tid;
        bool leader = tid && tid == profile->processes.items[thread->process].pid && !has_leader[thread->process];
        has_leader[thread->process] |= leader;
        ids->tids[i] = leader ? ids->pids[thread->process] : claim(exporter, &taken, tid, FIRST_MADE_UP_TID + i);
    }
    cp_map_free(&taken);
    return true;
}

size_t cp_counter_end(const cprof_profile *profile, size_t first) {
    const cp_profile_counter *values = profile->counters.items;
    const cp_profile_thread *threads = profile->threads.items;
    size_t end = first;
    while (end < profile->counters.count && values[end].name == values[first].name &&
           threads[values[end].thread].process == threads[values[first].thread].process)
        end++;
    return end;
}
