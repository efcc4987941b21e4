// Chooses how each running thread is interrupted.
#include "sampler/threads.h"

#include "base/values.h"

#include <errno.h>
#include <inttypes.h>

void cp_thread_switch_off(cp_thread *thread) {
    cp_trigger_set_fine(&thread->trigger, thread->info.tid, 0, 0);
    cp_trigger_set_tick(&thread->trigger, thread->info.tid, 0, 0);
    thread->period = 0;
    thread->next_check = 0;
}

void cp_thread_disarm(cp_thread *thread) {
    cp_thread_switch_off(thread);
    cp_waking_close(&thread->waking);
    if (thread->watch) cp_watch_end(thread->watch);
    thread->watch = NULL;
}

// Scheduler ticks cost next to nothing, so fine periods only make up the rest of the rate. The period keeps changing a
// little, so that periodic work cannot stay in step with it. A change forfeits the period under way, which the slight
// shortening makes up for.
static uint64_t fine_period(cp_sampler *sampler, bool beside_ticks) {
    uint64_t period = sampler->interval, tick = sampler->tick;
    if (beside_ticks) period = CP_MIN(period * tick / (tick - period), tick);
    sampler->random = cp_mix(sampler->random, 1);
    return period * (965 + sampler->random % 40) / 1000;
}

// With a fine trigger a context switch costs two thirds of a sample. A thread has none if its switches would cost more
// than its samples, unless they are too few to matter to the process.
static bool switches_too_often(const cp_sampler *sampler, cp_thread *thread) {
    cp_scheduling scheduling;
    if (!cp_thread_scheduling(thread->info.tid, &thread->files, &scheduling)) return false;
    uint64_t switches = scheduling.switches - thread->tuned_switches;
    thread->tuned_switches = scheduling.switches;
    uint64_t cpu = thread->look_cpu - CP_MIN(thread->tuned_cpu, thread->look_cpu);
    uint64_t allowance = (thread->look_time - thread->tuned_time) / 3 / CP_MAX(sampler->lively_count, 1);
    return switches * sampler->interval * 2 / 3 > CP_MAX(cpu, allowance);
}

// A system with no CPU clocks may have no timers on them either. Fine periods then serve alone.
static void tune_without_ticks(cp_sampler *sampler, cp_thread *thread) {
    thread->period = fine_period(sampler, false);
    thread->tuned_cpu = thread->look_cpu;
    if (cp_trigger_set_fine(&thread->trigger, thread->info.tid, thread->watch->token, thread->period) || errno == ESRCH)
        return;
    cp_sampler_problem(sampler, false, "with neither CPU clocks nor perf events (%s), running code has no stacks",
                       strerror(errno));
}

static bool set_tick(const cp_sampler *sampler, cp_thread *thread) {
    uint64_t period = sampler->interval < sampler->tick ? 10 * CP_MICROSECOND : sampler->interval;
    return cp_trigger_set_tick(&thread->trigger, thread->info.tid, thread->watch->token, period);
}

static void tune(cp_sampler *sampler, cp_thread *thread) {
    cp_trigger *trigger = &thread->trigger;
    int64_t tid = thread->info.tid;
    uint32_t token = thread->watch->token;
    bool first = !thread->period, fine = sampler->interval < sampler->tick;
    bool ticking = !first || set_tick(sampler, thread);
    if (sampler->clockless && trigger->tick < 0) return tune_without_ticks(sampler, thread);
    if (!ticking) {
        if (errno != EINVAL && errno != ESRCH) // it has just ended
            cp_sampler_problem(sampler, false, "some threads could not be sampled: %s", strerror(errno));
        return;
    }
    if (first) thread->armed_time = thread->look_time, cp_watch_take_ticks(thread->watch);
    thread->period = fine ? fine_period(sampler, true) : sampler->interval;
    fine = fine && !sampler->fine_denied;
    if (fine && switches_too_often(sampler, thread) && !first) {
        cp_sampler_problem(sampler, true, "threads that switch very often are sampled at %" PRIu64 " Hz, to spare them",
                           CP_SECOND / sampler->tick);
        fine = false;
    }
    if (!cp_trigger_set_fine(trigger, tid, token, fine ? thread->period : 0) && errno != ESRCH) {
        sampler->fine_denied = errno != EMFILE;
        cp_sampler_problem(sampler, true,
                           "perf events are not available (%s), so running code is sampled at %" PRIu64 " Hz",
                           strerror(errno), CP_SECOND / sampler->tick);
    }
    thread->watch->fine_as_well = trigger->fine >= 0;
    if (!cp_thread_cpu_time(tid, &thread->tuned_cpu)) thread->tuned_cpu = thread->look_cpu;
    thread->tuned_time = thread->look_time;
    thread->ledger.period_end = 0;
}

static void go_deaf(cp_sampler *sampler, cp_thread *thread) {
    cp_thread_switch_off(thread);
    cp_interrupts_blocked(thread->info.tid); // withdraws one that came meanwhile
    // Threads block signals for a moment as they begin, and inside handlers.
    uint64_t unheard = thread->look_cpu - CP_MIN(thread->heard_cpu, thread->look_cpu);
    thread->next_check = thread->look_time + CP_MIN(unheard / 2, 20 * CP_MILLISECOND);
    if (unheard < 40 * CP_MILLISECOND + 2 * sampler->interval) return;
    cp_sampler_problem(sampler, false, "thread %s blocks signals, so its CPU time has no stacks", thread->info.name);
    thread->deaf = true;
    cp_thread_bill_unsampled(sampler, thread, thread->look_time,
                             cp_ledger_running(&thread->ledger, CP_CAUSE_TICK, thread->look_cpu, 0));
}

// Before Linux 6.13 a timer stops when its signal is withdrawn, as it may have been for another thread's sake. A thread
// that is silent only in the kernel is in a long call, whose tick would be lost if the timer were set again.
static bool ticks_have_stopped(const cp_sampler *sampler, const cp_thread *thread) {
    return cp_tick_counts_of(thread->info.tid).user > thread->watch->user_ticks + sampler->interval + sampler->tick;
}

// Only for a thread seen running: one in sigwait does not show the signals that it waits for as blocked.
void cp_thread_tend_triggers(cp_sampler *sampler, cp_thread *thread) {
    bool silent = thread->look_cpu > thread->heard_cpu + 2 * CP_MAX(sampler->interval, sampler->tick);
    if ((silent || !thread->period) && thread->look_time >= thread->next_check) {
        if (cp_interrupts_blocked(thread->info.tid)) return go_deaf(sampler, thread);
        thread->next_check = thread->look_time + (thread->period ? 20 * CP_MILLISECOND : CP_MILLISECOND);
        thread->deaf = false;
        if (!thread->watch) thread->watch = cp_watch_begin(thread->info.tid);
        if (thread->watch && thread->period && ticks_have_stopped(sampler, thread)) set_tick(sampler, thread);
        if (thread->watch && !thread->period) tune(sampler, thread);
    }
    // Soon at first, to find a thread that switches too often, and then often, to find that it has stopped.
    uint64_t longest = (thread->trigger.fine >= 0 || sampler->fine_denied ? 250 : 20) * CP_MILLISECOND;
    uint64_t wait = CP_MIN(longest, 10 * CP_MILLISECOND + thread->tuned_time - thread->armed_time);
    if (thread->watch && thread->period && sampler->interval < sampler->tick &&
        thread->look_cpu > thread->tuned_cpu + wait)
        tune(sampler, thread);
}

// Not sooner, for the start of the work after a held wait gets no ticks.
void cp_thread_tend_wait(cp_sampler *sampler, cp_thread *thread) {
    if (sampler->last_pass < thread->moved + 10 * CP_MILLISECOND) return;
    thread->tick_held = true;
    uint64_t ticked = cp_trigger_hold_tick(&thread->trigger) ? cp_watch_take_ticks(thread->watch).kernel : 0;
    if (ticked > sampler->tick / 2) cp_thread_bill_withdrawn_tick(sampler, thread, ticked);
}
