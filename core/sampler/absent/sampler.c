// The sampler of a system that cannot sample. With threads.c, it only keeps track of the threads that write markers.
#include "sampler/threads.h"

#include "base/error.h"
#include "base/values.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

cprof_status cp_sampler_prepare(void) { return CPROF_OK; }

cprof_status cp_sampler_create(const cp_sink *sink, cp_sampler **made) {
    cp_sampler *sampler = *made = calloc(1, sizeof *sampler);
    if (!sampler || !cp_memory_open_copying(&sampler->memory, CP_MEMORY_SLOTS))
        return free(sampler), *made = NULL, cp_out_of_memory();
    sampler->sink = *sink;
    cp_threads_open(sampler);
    return CPROF_OK;
}

void cp_sampler_configure(cp_sampler *sampler, uint64_t interval, bool native) {
    cp_sampler_problem(sampler, true, "on this system cprof takes no samples or stacks, and records no child process");
}

cp_next_pass cp_sampler_pass(cp_sampler *sampler) {
    sampler->last_pass = cp_now();
    cp_threads_follow_renaming(sampler);
    cp_threads_retire(sampler);
    uint64_t due = sampler->last_pass + 40 * CP_MILLISECOND;
    return (cp_next_pass){due, due};
}

void cp_sampler_settle(cp_sampler *sampler) { cp_sampler_pass(sampler); }

void cp_sampler_destroy(cp_sampler *sampler) {
    if (!sampler) return;
    cp_threads_close(sampler);
    cp_memory_close(&sampler->memory);
    free(sampler);
}

cp_memory *cp_sampler_memory(cp_sampler *sampler) { return &sampler->memory; }
cp_frames *cp_sampler_frames(cp_sampler *sampler) { return NULL; }
uint64_t cp_sampler_own_cpu(const cp_sampler *sampler) { return 0; }
void cp_sampler_expect(cp_sampler *sampler, int64_t tid) {}
void cp_sampler_bill_waits(cp_sampler *sampler) {}
void cp_sampler_forget(void) {}

// ---- What markers, trace mode and threads.c ask of the sampler's other files

atomic_uint cp_recordings;
const cp_language *cp_language_at(size_t index) { return NULL; }
void cp_capture_marker_stack(uint64_t time) {}
const cp_frame *cp_frames_of_function(cp_frames *frames, const cp_function *function) { return NULL; }
void cp_thread_begin_accounts(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu) {}
void cp_thread_settle(cp_sampler *sampler, cp_thread *thread, uint64_t time) {}
void cp_thread_disarm(cp_thread *thread) {}
// NOLINTEND(misc-unused-parameters)
