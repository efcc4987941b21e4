// Turns what is seen of a thread into its samples.
#include "sampler/threads.h"

#include "base/values.h"
#include "buffer/writer.h"
#include "sampler/unwind.h"

#include <errno.h>

static void emit(cp_sampler *sampler, cp_thread *thread, uint64_t time, cp_share share, cp_sample sample) {
    if (!share.wall && !sample.settles) return;
    sample.thread = &thread->info;
    sample.time = thread->sample_time = CP_MAX(time / sampler->grain * sampler->grain, thread->sample_time);
    sample.wall = share.wall;
    sample.cpu = sampler->clockless ? 0 : share.cpu;
    sampler->sink.sample(sampler->sink.context, &sample);
}

static cp_sample seen_at(const cp_sighting *sighting, cp_sample_state state) {
    return (cp_sample){.state = state, .gil = sighting->gil, .page = sighting->page, .stack = &sighting->stack};
}

void cp_thread_bill_unsampled(cp_sampler *sampler, cp_thread *thread, uint64_t time, cp_share share) {
    const cp_frame *frame = cp_frames_invented(&sampler->frames, "[unsampled]", false);
    emit(sampler, thread, time, share,
         (cp_sample){.state = CP_STATE_UNSAMPLED, .stack = &(cp_stack){&frame, frame != NULL}, .settles = true});
}

void cp_thread_begin_accounts(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu) {
    cp_scheduling scheduling = {0};
    if (cpu) cp_thread_scheduling(thread->info.tid, &thread->files, &scheduling);
    thread->ledger = (cp_ledger){.grain = sampler->grain, .cpu = cpu, .off = time - cpu, .queued = scheduling.queued};
    thread->heard_cpu = thread->wait_cpu = cpu;
    thread->waiting = false;
    thread->run.time = thread->wait.time = thread->around_kernel.count = 0;
}

// A thread that only woke to wait again spent its time in the queue on the way out of a wait, so that time is the
// wait's.
static void note_queued(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu) {
    cp_scheduling scheduling;
    bool worked = !thread->wait.time || cpu > thread->wait_cpu + sampler->interval / 2;
    if (!sampler->clockless && cp_thread_scheduling(thread->info.tid, &thread->files, &scheduling))
        cp_ledger_note_queued(&thread->ledger, time, cpu, scheduling.queued, worked);
}

static void bill_wait(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu) {
    emit(sampler, thread, time, cp_ledger_waiting(&thread->ledger, time, cpu),
         seen_at(&thread->wait, CP_STATE_WAITING));
}

void cp_thread_bill_wait(cp_sampler *sampler, cp_thread *thread, uint64_t time) {
    if (thread->waiting) bill_wait(sampler, thread, time, thread->look_cpu);
}

static cp_share running_share(cp_sampler *sampler, cp_thread *thread, cp_cause cause, uint64_t cpu, uint64_t ticked) {
    if (cause == CP_CAUSE_TICK) cpu = cp_ledger_reach_of_tick(&thread->ledger, cpu, ticked, sampler->tick);
    return cp_ledger_running(&thread->ledger, cause, cpu, thread->period);
}

void cp_thread_bill_withdrawn_tick(cp_sampler *sampler, cp_thread *thread, uint64_t ticked) {
    cp_cause cause = thread->trigger.fine >= 0 ? CP_CAUSE_KERNEL_TICK : CP_CAUSE_TICK;
    thread->heard_cpu = thread->wait_cpu;
    emit(sampler, thread, thread->wait.time, running_share(sampler, thread, cause, thread->wait_cpu, ticked),
         seen_at(&thread->wait, CP_STATE_RUNNING));
}

static void end_wait(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu) {
    note_queued(sampler, thread, time, cpu);
    // The wait ended before the work that followed it.
    emit(sampler, thread, time - (cpu - thread->wait_cpu), cp_ledger_waiting(&thread->ledger, time, cpu),
         seen_at(&thread->wait, CP_STATE_WAITING));
    thread->wait.time = time;
    thread->waiting = false;
    cp_sampler_stir(sampler);
}

// Time off the CPU that no look has explained: waits too short to be seen, or time that a hypervisor took.
static void give_away_unseen(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu) {
    if (thread->wait.time && time < thread->wait.time + 400 * sampler->interval)
        bill_wait(sampler, thread, time, cpu);
    else
        cp_ledger_carry(&thread->ledger, cp_ledger_waiting(&thread->ledger, time, cpu));
}

// A running thread has been off the CPU between two samples: queued, or in a wait that no look saw.
static void explain_absence(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu) {
    uint64_t noticeable = thread->unseen + sampler->interval / 4, too_much = 6 * sampler->interval;
    if (cp_ledger_off_owed(&thread->ledger, time, cpu) > CP_MIN(noticeable, too_much))
        note_queued(sampler, thread, time, cpu);
    // Seldom, for on a virtual machine most such absences are the hypervisor's. A wait that is found keeps them quick.
    if (cp_ledger_off_owed(&thread->ledger, time, cpu) > noticeable && time >= sampler->next_suspicion) {
        cp_sampler_stir(sampler);
        sampler->next_suspicion = time + 2000 * sampler->interval;
    }
    if (cp_ledger_off_owed(&thread->ledger, time, cpu) > too_much) give_away_unseen(sampler, thread, time, cpu);
    thread->unseen = cp_ledger_off_owed(&thread->ledger, time, cpu);
}

static bool resolve(cp_sampler *sampler, cp_thread *thread, cp_capture *capture) {
    if (capture->thread_name_size)
        cp_thread_name(sampler, thread, (cp_text){capture->thread_name, capture->thread_name_size},
                       CP_NAMED_BY_LANGUAGE);
    return cp_stack_resolve(&sampler->resolved, &sampler->frames, capture);
}

static bool sight(cp_sampler *sampler, cp_thread *thread, cp_capture *capture, cp_sighting *sighting, uint64_t time) {
    if (!resolve(sampler, thread, capture)) return false;
    cp_loops_sight(sampler, thread->info.tid, capture, &sampler->resolved, time, sighting == &thread->wait);
    cp_stack spare = sighting->stack;
    *sighting = (cp_sighting){sampler->resolved, capture->gil, capture->page, time};
    sampler->resolved = spare;
    return true;
}

// Keeps what all the stacks have in common that were seen while kernel time was set aside.
static void narrow_kernel_stack(cp_thread *thread, bool afresh) {
    cp_stack *common = &thread->around_kernel;
    const cp_stack *seen = &thread->run.stack;
    if (afresh) common->count = CP_RESERVE(common, seen->count + 1) ? seen->count : 0;
    thread->kernel_page = afresh || thread->kernel_page == thread->run.page ? thread->run.page : 0;
    for (size_t i = 0; i < common->count; i++) {
        if (afresh) common->items[i] = seen->items[i];
        if (i == seen->count || common->items[i]->function != seen->items[i]->function) common->count = i;
    }
}

// Kernel time that no tick came for was spent somewhere below those frames.
static void bill_unclaimed(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu) {
    bool fresh = !thread->ledger.kernel;
    uint64_t unclaimed = cp_ledger_unclaimed(&thread->ledger, cpu, thread->period);
    if (!unclaimed) return;
    cp_stack *common = &thread->around_kernel;
    if (fresh && thread->run.time) narrow_kernel_stack(thread, true);
    const cp_frame *kernel = cp_frames_invented(&sampler->frames, "[kernel]", true);
    bool marked = kernel && CP_PUSH(common, kernel);
    cp_sample sample = seen_at(&thread->run, CP_STATE_RUNNING);
    sample.stack = common;
    sample.page = thread->kernel_page;
    emit(sampler, thread, time, (cp_share){unclaimed, unclaimed}, sample);
    common->count -= marked;
}

void cp_thread_take_capture(cp_sampler *sampler, cp_thread *thread, cp_queued *queued) {
    if (sampler->clockless && queued->cause != CP_CAUSE_MARKER) cp_stand_in_stamp(sampler, thread, queued);
    uint64_t time = queued->time, cpu = queued->cpu;
    if (queued->cause == CP_CAUSE_MARKER) {
        if (resolve(sampler, thread, &queued->capture) && time)
            sampler->sink.marker_stack(sampler->sink.context, &thread->info, time, &sampler->resolved);
        return;
    }
    if (!thread->period || cpu <= thread->heard_cpu) return (void)resolve(sampler, thread, &queued->capture);
    thread->heard_cpu = cpu;
    if (thread->waiting && cpu > thread->wait_cpu) end_wait(sampler, thread, time, cpu);
    if (!thread->waiting) explain_absence(sampler, thread, time, cpu);
    uint64_t set_aside = thread->ledger.kernel;
    cp_share share = running_share(sampler, thread, queued->cause, cpu, queued->ticked);
    bool missed = thread->ledger.kernel > set_aside;
    if (missed && thread->run.time) narrow_kernel_stack(thread, !set_aside);
    if (sight(sampler, thread, &queued->capture, &thread->run, time)) {
        if (missed) narrow_kernel_stack(thread, false);
        if (thread->ledger.kernel > 6 * sampler->tick) bill_unclaimed(sampler, thread, time, cpu);
        emit(sampler, thread, time, share, seen_at(&thread->run, CP_STATE_RUNNING));
    } else {
        cp_ledger_carry(&thread->ledger, share);
        sampler->sink.dropped(sampler->sink.context, 1);
    }
}

static void capture_blocked(cp_sampler *sampler, cp_thread *thread, const cp_blocked_at *at) {
    cp_capture *capture = sampler->capture;
    cp_registers registers = {.pc = at->pc, .known = 1u << CP_REGISTER_SP};
    registers.values[CP_REGISTER_SP] = at->sp;
    if (!thread->data.handle) cp_thread_data_find(&thread->data, thread->info.tid);
    cp_memory_begin_pass(&sampler->memory);
    capture->native.result = CP_UNWIND_OFF;
    if (sampler->native && at->sp)
        cp_unwind_blocked(&capture->native, &sampler->frames.modules, &sampler->memory, &registers);
    cp_capture_scripts((cp_walk){.memory = &sampler->memory,
                                 .thread = &thread->data,
                                 .registers = &registers,
                                 .waits_on = at->waits_on,
                                 .polls = at->polls,
                                 .page = cp_thread_page(thread->info.tid),
                                 .capture = capture},
                       thread->notes);
}

// What is read from outside counts only if the thread's CPU clock stood still meanwhile.
static void begin_wait(cp_sampler *sampler, cp_thread *thread, const cp_blocked_at *at) {
    enum { TRIES = 3 };
    uintptr_t notes[CP_MAX_LANGUAGES][CP_WALK_NOTES];
    memcpy(notes, thread->notes, sizeof notes);
    capture_blocked(sampler, thread, at);
    uint64_t cpu;
    if (!cp_thread_read_clock(sampler, thread, &cpu) || cpu != thread->look_cpu) {
        memcpy(thread->notes, notes, sizeof notes);
        return;
    }
    note_queued(sampler, thread, thread->look_time, cpu);
    if (!sight(sampler, thread, sampler->capture, &thread->wait, thread->look_time)) {
        if (++thread->failed_reads < TRIES) return;
        const cp_frame *cut = cp_frames_invented(&sampler->frames, "[truncated]", false);
        thread->wait = (cp_sighting){.stack = thread->wait.stack, .time = thread->look_time};
        thread->wait.stack.count = 0;
        if (cut && !CP_PUSH(&thread->wait.stack, cut)) return;
    }
    thread->failed_reads = 0;
    thread->unseen = 0;
    thread->waiting = true;
    thread->tick_held = !thread->period;
    thread->wait_cpu = cpu;
    // A first sample now, so that a stream that stops short still shows the wait.
    bill_wait(sampler, thread, cp_now(), cpu);
}

bool cp_thread_look(cp_sampler *sampler, cp_thread *thread) {
    uint64_t time = cp_now(), cpu, again;
    // A clock that went back belongs to a new thread with the same id.
    if (thread->info.end || !cp_thread_read_clock(sampler, thread, &cpu) || cpu < thread->look_cpu) {
        cp_thread_end(sampler, thread);
        return false;
    }
    bool moved = cpu != thread->look_cpu;
    if (!moved && thread->waiting) return false;
    bool on_cpu = !thread->own && moved && cp_thread_read_clock(sampler, thread, &again) && again > cpu;
    if (on_cpu) cpu = again;
    if (thread->own) sampler->own_cpu += cpu - thread->look_cpu;
    sampler->known_cpu += cpu - thread->look_cpu;
    thread->look_time = time;
    thread->look_cpu = cpu;
    if (moved) thread->moved = time;
    if (thread->own) return moved;

    if (thread->waiting) end_wait(sampler, thread, time, cpu);
    if (time >= thread->next_name_check) cp_thread_check_name(sampler, thread);
    cp_blocked_at at;
    cp_thread_position position = on_cpu ? CP_THREAD_RUNNABLE : cp_thread_locate(thread->info.tid, &thread->files, &at);
    if (position == CP_THREAD_HIDDEN && sampler->native)
        cp_sampler_problem(sampler, false,
                           "the process may not inspect its own threads, as after dropping privileges, "
                           "so waits have no native frames");
    if (position == CP_THREAD_UNKNOWN)
        cp_sampler_problem(
            sampler, false,
            "threads could not be inspected (%s), so waits are guessed from CPU clocks and have no native frames",
            strerror(errno));
    if (position == CP_THREAD_RUNNABLE || (position == CP_THREAD_UNKNOWN && moved))
        cp_thread_tend_triggers(sampler, thread);
    else if (position == CP_THREAD_GONE)
        cp_thread_end(sampler, thread);
    else
        begin_wait(sampler, thread, &at);
    return moved;
}

void cp_thread_settle(cp_sampler *sampler, cp_thread *thread, uint64_t time) {
    if (!thread->waiting) {
        note_queued(sampler, thread, thread->look_time, thread->look_cpu);
        give_away_unseen(sampler, thread, thread->look_time, thread->look_cpu);
        thread->unseen = 0;
    }
    bill_unclaimed(sampler, thread, thread->look_time, thread->look_cpu);
    cp_share rest = cp_ledger_running(&thread->ledger, CP_CAUSE_TICK, thread->look_cpu, 0);
    cp_sample running = seen_at(&thread->run, CP_STATE_RUNNING);
    running.settles = true;
    if (thread->run.time && !thread->deaf)
        emit(sampler, thread, thread->look_time, rest, running);
    else
        cp_thread_bill_unsampled(sampler, thread, thread->look_time, rest);
    cp_thread_bill_wait(sampler, thread, time);
}
