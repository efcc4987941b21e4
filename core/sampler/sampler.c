// The sampling pass.
#include "sampler/threads.h"

#include "base/error.h"
#include "base/values.h"
#include "buffer/writer.h"
#include "platform/plugin.h"
#include "platform/sandbox.h"

#include <errno.h>
#include <stdlib.h>

static cp_rule_learner *_Atomic learner;
static const long *_Atomic learner_call;

cprof_status cp_sampler_prepare(void) {
    cp_plumbing_add((uintptr_t)cp_sampler_prepare);
    if (!learner_call) learner_call = cp_plugin_symbol("unwind", "cp_learner_call");
    if (!learner && learner_call) learner = (cp_rule_learner *)cp_plugin_symbol("unwind", "cp_learn_rule");
    return learner ? CPROF_OK : cp_fail(CPROF_ERROR_UNSUPPORTED, "cannot load libunwind: %s", cprof_last_error());
}

cprof_status cp_sampler_create(const cp_sink *sink, cp_sampler **made) {
    cp_sampler *sampler = *made = calloc(1, sizeof *sampler);
    if (!sampler) return cp_out_of_memory();
    sampler->sink = *sink;
    sampler->resident.file = -1;
    sampler->tick = cp_scheduler_tick();
    sampler->random = sampler->last_pass = cp_now();
    cp_threads_open(sampler);
    sampler->frames.modules.learn = learner;
    sampler->capture = malloc(sizeof *sampler->capture);
    if (!sampler->capture || !(sampler->list = cp_thread_list_open()) ||
        !cp_memory_open_copying(&sampler->memory, CP_MEMORY_SLOTS) ||
        !cp_memory_open_copying(&sampler->frames.modules.memory, 64) || !cp_queue_open(sink->wake)) {
        cprof_status status = cp_fail(CPROF_ERROR_IO, "cannot set up sampling: %s", strerror(errno));
        cp_sampler_destroy(sampler);
        *made = NULL;
        return status;
    }
    cp_frames_clear(&sampler->frames);
    return CPROF_OK;
}

static void take_captures(cp_sampler *sampler) {
    // In this order, so that the modules are at least as new as the captures.
    cp_queued *queued = cp_queue_take();
    cp_frames_refresh_modules(&sampler->frames);
    for (cp_queued *next; queued; queued = next) {
        next = queued->next;
        if (queued->cause == CP_CAUSE_MARKER) cp_sampler_thread(sampler, queued->tid, "");
        cp_thread *thread = cp_map_pointer(&sampler->by_tid, (uint64_t)queued->tid);
        if (thread) cp_thread_take_capture(sampler, thread, queued);
        cp_queue_release(queued);
    }
    uint64_t dropped = cp_queue_take_dropped();
    if (dropped) sampler->sink.dropped(sampler->sink.context, dropped);
}

// How much CPU the process has used that the threads' latest looks do not account for.
static int64_t unexplained_cpu(const cp_sampler *sampler, uint64_t process_cpu) {
    return (int64_t)(process_cpu - sampler->known_cpu) - sampler->unknown_cpu;
}

static void bring_forward(cp_sampler *sampler, size_t index, size_t to) {
    cp_thread *thread = sampler->threads.items[index];
    memmove(sampler->threads.items + to + 1, sampler->threads.items + to, (index - to) * sizeof thread);
    sampler->threads.items[to] = thread;
}

// Looks at every thread that was not waiting. Those are the first `count` afterwards.
static size_t look_at_active(cp_sampler *sampler) {
    size_t count = 0;
    for (size_t i = 0; i < sampler->threads.count; i++) {
        cp_thread *thread = sampler->threads.items[i];
        if (thread->waiting) {
            if (!thread->tick_held) cp_thread_tend_wait(sampler, thread);
            continue;
        }
        if (thread->info.tid != sampler->own_tid) cp_thread_look(sampler, thread);
        bring_forward(sampler, i, count++);
    }
    return count;
}

// CPU time that no thread that we saw accounts for was used by threads that we never saw, or in threads' last moments.
static void bill_short_lived(cp_sampler *sampler, uint64_t least) {
    int64_t owed = (sampler->unknown_cpu - sampler->unknown_given) / (int64_t)CP_MICROSECOND * (int64_t)CP_MICROSECOND;
    if (owed < (int64_t)least) return;
    sampler->unknown_given += owed;
    cp_thread_bill_unsampled(sampler, &sampler->short_lived, sampler->last_pass,
                             (cp_share){(uint64_t)owed, (uint64_t)owed});
}

// Looks at waiting threads, those that ran lately first, only until the process's CPU time is accounted for.
static void look_at_threads(cp_sampler *sampler, bool at_all) {
    enum { NOISE = 2000 };
    if (sampler->clockless || cp_thread_list_count(sampler->list) != sampler->listed_count) {
        uint64_t seen = sampler->threads_seen;
        cp_threads_discover(sampler, false);
        if (sampler->threads_seen != seen) cp_sampler_stir(sampler);
        at_all = true;
    }
    size_t active = look_at_active(sampler), next = active;
    while (sampler->clockless && next < sampler->threads.count) cp_thread_look(sampler, sampler->threads.items[next++]);
    if (sampler->clockless) return;
    cp_thread *self = cp_map_pointer(&sampler->by_tid, (uint64_t)sampler->own_tid);
    if (self) cp_thread_look(sampler, self); // first, for reading the process's clock takes a varying time
    uint64_t process_cpu = cp_process_cpu_time();
    // The process's clock lags for a thread on a CPU, so `unknown_cpu` may have been set too high.
    sampler->unknown_cpu += CP_MIN(unexplained_cpu(sampler, process_cpu), 0);
    sampler->unknown_when_listed = CP_MIN(sampler->unknown_when_listed, sampler->unknown_cpu);
    // If it stays higher, one thread may have begun as another ended.
    if (sampler->unknown_cpu > sampler->unknown_when_listed + 10 * NOISE) {
        sampler->unknown_when_listed = sampler->unknown_cpu;
        sampler->listed_count = 0;
    }
    for (; next < sampler->threads.count && (at_all || unexplained_cpu(sampler, process_cpu) > NOISE); next++)
        if (cp_thread_look(sampler, sampler->threads.items[next])) bring_forward(sampler, next, active);
    if (unexplained_cpu(sampler, process_cpu) > NOISE) sampler->unknown_cpu += unexplained_cpu(sampler, process_cpu);
}

static void settle_threads(cp_sampler *sampler) {
    for (size_t i = 0; i < sampler->threads.count; i++) {
        cp_thread *thread = sampler->threads.items[i];
        if (!thread->own && !thread->info.end) cp_thread_settle(sampler, thread, cp_now());
    }
}

static void clear_frames(cp_sampler *sampler) {
    cp_sampler_bill_waits(sampler);
    cp_loops_drop_stacks(sampler);
    sampler->sink.frames_ending(sampler->sink.context);
    cp_frames_clear(&sampler->frames);
    for (size_t i = 0; i < sampler->threads.count; i++) {
        cp_thread *thread = sampler->threads.items[i];
        thread->waiting = false;
        thread->run.time = thread->wait.time = thread->around_kernel.count = 0;
    }
}

// What needs doing only now and then.
static void tidy(cp_sampler *sampler) {
    sampler->next_tidying = sampler->last_pass + 250 * CP_MILLISECOND;
    cp_threads_retire(sampler);
    bill_short_lived(sampler, 10 * CP_MILLISECOND);
    sampler->lively_count = 0;
    for (size_t i = 0; i < sampler->threads.count; i++) {
        cp_thread *thread = sampler->threads.items[i];
        if (thread->moved + CP_SECOND < sampler->last_pass)
            cp_thread_files_close(&thread->files);
        else
            sampler->lively_count += !thread->own;
    }
}

static void claim_signal(cp_sampler *sampler) {
    if (cp_interrupts_claim(cp_on_interrupt)) return;
    for (size_t i = 0; i < sampler->threads.count; i++) cp_thread_switch_off(sampler->threads.items[i]);
    cp_interrupts_change_signal();
    cp_interrupts_claim(cp_on_interrupt);
}

static void pass(cp_sampler *sampler, bool thorough) {
    sampler->last_pass = cp_now();
    if (sampler->interval) claim_signal(sampler);
    if (sampler->doze.kind == CP_DOZE_BY_WAKINGS) cp_loops_stood_still(sampler);
    take_captures(sampler);
    if (cp_frames_need_clearing(&sampler->frames)) clear_frames(sampler);
    cp_threads_follow_renaming(sampler);
    if (sampler->interval) {
        // Now and then at all of them, in case a very brief waking was taken for noise.
        bool due = sampler->last_pass >= sampler->next_full_look;
        if (due) sampler->next_full_look = sampler->last_pass + CP_SECOND;
        look_at_threads(sampler, thorough || due);
        cp_loops_pass(sampler);
        cp_resident_note(sampler, thorough);
    }
    if (sampler->last_pass >= sampler->next_tidying) tidy(sampler);
}

cp_next_pass cp_sampler_pass(cp_sampler *sampler) {
    pass(sampler, false);
    return cp_pace_next_pass(sampler);
}

void cp_sampler_bill_waits(cp_sampler *sampler) {
    for (size_t i = 0; i < sampler->threads.count; i++)
        if (!sampler->threads.items[i]->info.end)
            cp_thread_bill_wait(sampler, sampler->threads.items[i], sampler->last_pass);
}

void cp_sampler_settle(cp_sampler *sampler) {
    pass(sampler, true);
    if (!sampler->interval) return;
    take_captures(sampler);
    settle_threads(sampler);
    cp_loops_settle(sampler);
    bill_short_lived(sampler, sampler->interval);
}

static void begin_sampling(cp_sampler *sampler) {
    sampler->own_tid = cp_thread_id();
    if (sampler->clockless)
        cp_sampler_problem(sampler, true, "this system has no CPU clocks for threads, so CPU time is absent");
    cp_threads_discover(sampler, true);
    for (size_t i = 0; i < sampler->threads.count; i++) {
        cp_thread *thread = sampler->threads.items[i];
        uint64_t cpu;
        if (thread->info.end || !cp_thread_read_clock(sampler, thread, &cpu)) continue;
        sampler->known_cpu += cpu - thread->look_cpu;
        thread->look_cpu = cpu;
        thread->look_time = cp_now();
        if (!thread->own) cp_thread_begin_accounts(sampler, thread, thread->look_time, cpu);
    }
    sampler->unknown_cpu = sampler->unknown_given = sampler->unknown_when_listed =
        (int64_t)(cp_process_cpu_time() - sampler->known_cpu);
}

void cp_sampler_configure(cp_sampler *sampler, uint64_t interval, bool native) {
    if (native && !cp_call_is_allowed(*learner_call)) {
        cp_sampler_problem(sampler, false,
                           "a seccomp filter kills on mincore, which libunwind calls, so there are no native frames");
        native = false;
    }
    cp_queue_want_native(native);
    if (native && !sampler->native && sampler->interval) clear_frames(sampler); // the waits need reading again
    sampler->native = native;
    if (interval == sampler->interval) return;
    cp_doze_prepare(sampler, CP_AWAKE);
    sampler->grain = (interval >= 500 * CP_MICROSECOND ? 16 : 1) * CP_MICROSECOND;
    for (size_t i = 0; i < sampler->threads.count; i++) {
        cp_thread_switch_off(sampler->threads.items[i]);
        sampler->threads.items[i]->ledger.grain = sampler->grain;
    }
    if (!interval) cp_interrupts_release();
    if (!interval) cp_loops_stop(sampler);
    if (!sampler->interval) begin_sampling(sampler);
    sampler->interval = interval;
    cp_sampler_stir(sampler);
}

void cp_sampler_expect(cp_sampler *sampler, int64_t tid) {
    cp_thread *thread = cp_map_pointer(&sampler->by_tid, (uint64_t)tid);
    if (!thread || thread->own || thread->info.end || !sampler->interval) return;
    claim_signal(sampler);
    cp_thread_tend_triggers(sampler, thread);
    if (!thread->waiting) cp_thread_begin_accounts(sampler, thread, cp_now(), thread->look_cpu);
}

cp_memory *cp_sampler_memory(cp_sampler *sampler) { return &sampler->memory; }
cp_frames *cp_sampler_frames(cp_sampler *sampler) { return &sampler->frames; }
uint64_t cp_sampler_own_cpu(const cp_sampler *sampler) { return sampler->own_cpu; }

void cp_sampler_destroy(cp_sampler *sampler) {
    if (!sampler) return;
    cp_sampler_configure(sampler, 0, false);
    cp_queue_close();
    for (cp_queued *queued = cp_queue_take(), *next; queued; queued = next) {
        next = queued->next;
        cp_queue_release(queued);
    }
    cp_threads_close(sampler);
    cp_frames_clear(&sampler->frames);
    cp_modules_free(&sampler->frames.modules);
    cp_memory_close(&sampler->memory);
    cp_resident_close(&sampler->resident);
    if (sampler->list) cp_thread_list_close(sampler->list);
    free(sampler->resolved.items);
    free(sampler->capture);
    free(sampler);
}

void cp_sampler_forget(void) {
    cp_queue_forget();
    cp_interrupts_release();
}
