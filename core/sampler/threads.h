// The sampler's insides: its record of each thread, and what its files share.
#pragma once
#include "platform/waking.h"
#include "sampler/doze.h"
#include "sampler/interrupts.h"
#include "sampler/pace.h"
#include "sampler/resident.h"
#include "sampler/sampler.h"
#include "sampler/tasks.h"

// Where a thread was last seen running, or waiting.
typedef struct {
    cp_stack stack;
    cp_gil_state gil;
    uint64_t page;
    uint64_t time; // 0 if never
} cp_sighting;

// In place of a CPU clock: see clockless.c.
typedef struct {
    uint64_t busy, time; // its reading, and when that was brought up to date
    uint64_t switches;
    uintptr_t sp, pc;
} cp_stand_in;

typedef struct {
    cp_thread_info info;
    cp_thread_data data;
    cp_thread_files files;
    bool own; // cprof's: only its CPU time is followed
    enum { CP_NAMED_BY_SYSTEM, CP_NAMED_BY_LANGUAGE, CP_NAMED_BY_PROGRAM } named;
    uint64_t next_name_check;

    uint64_t look_time, look_cpu; // at the recorder's latest look
    uint64_t moved;               // when a look last found that it had run
    bool waiting;                 // blocked at `wait` since its CPU clock read look_cpu
    int failed_reads;             // of the present wait's stack
    uint64_t unseen;              // time off the CPU that no look has explained
    uint64_t wait_cpu;            // its CPU clock when it was last seen blocked
    cp_sighting run, wait;
    cp_stack around_kernel; // what was common to the places where it missed periods
    uint64_t kernel_page;
    cp_ledger ledger;
    cp_stand_in stand_in;
    uint64_t sample_time;
    uintptr_t notes[CP_MAX_LANGUAGES][CP_WALK_NOTES];

    cp_watch *watch; // NULL until it is first armed
    cp_trigger trigger;
    cp_waking waking;
    uint64_t period;
    uint64_t heard_cpu;  // its CPU clock at its last interrupt
    uint64_t next_check; // of its triggers
    bool deaf;           // it blocks the signal
    bool tick_held;      // in its present wait
    uint64_t armed_time, tuned_time, tuned_cpu, tuned_switches;
} cp_thread;

struct cp_sampler {
    cp_sink sink;
    uint64_t interval, tick;
    uint64_t grain; // of the times in samples
    bool native;
    bool fine_denied;
    bool clockless; // threads have no CPU clocks
    uint64_t random;

    cp_frames frames;
    cp_memory memory;
    cp_capture *capture; // for blocked threads
    cp_stack resolved;
    cp_tasks tasks;
    cp_resident resident;

    cp_thread_list *list;
    cp_thread_ids listed;
    size_t listed_count;
    CP_ARRAY(cp_thread *) threads; // those that ran lately come first
    CP_ARRAY(cp_thread *) ended;   // kept a while for their last markers
    cp_map by_tid;
    uint64_t threads_seen;
    unsigned name_registrations;

    uint64_t known_cpu;    // the sum of every thread's look_cpu, ended ones too
    int64_t unknown_cpu;   // how far the process's clock was ahead of that when all threads were last looked at
    int64_t unknown_given; // how much of that is in samples, or from before the start
    int64_t unknown_when_listed;
    cp_thread short_lived;
    uint64_t own_cpu;
    int64_t own_tid;
    cp_pace pace;
    cp_doze doze;
    size_t lively_count; // of the threads that ran in the last second
    uint64_t last_pass, next_tidying, next_full_look;
    uint64_t next_suspicion; // when an unexplained absence may next make passes quicker
};

// threads.c: who is there, and what they are called.
void cp_threads_open(cp_sampler *sampler);
void cp_threads_close(cp_sampler *sampler);
void cp_threads_discover(cp_sampler *sampler, bool from_the_start);
void cp_thread_name(cp_sampler *sampler, cp_thread *thread, cp_text name, int source);
void cp_thread_check_name(cp_sampler *sampler, cp_thread *thread);
void cp_threads_follow_renaming(cp_sampler *sampler);
void cp_thread_end(cp_sampler *sampler, cp_thread *thread);
// Takes the ended threads out of `threads`, and frees those whose last markers have had time to come.
void cp_threads_retire(cp_sampler *sampler);

// clockless.c: their clocks, where the system has none.
bool cp_stand_in_read(cp_thread *thread, uint64_t *busy);
// Gives a running thread's capture the stand-in's reading.
void cp_stand_in_stamp(const cp_sampler *sampler, cp_thread *thread, cp_queued *queued);
// False once the thread has ended.
static inline bool cp_thread_read_clock(const cp_sampler *sampler, cp_thread *thread, uint64_t *cpu) {
    return sampler->clockless ? cp_stand_in_read(thread, cpu) : cp_thread_cpu_time(thread->info.tid, cpu);
}

// arming.c: their triggers.
void cp_thread_tend_triggers(cp_sampler *sampler, cp_thread *thread);
void cp_thread_tend_wait(cp_sampler *sampler, cp_thread *thread);
void cp_thread_switch_off(cp_thread *thread);
// For a thread that has ended, or once no handler can run.
void cp_thread_disarm(cp_thread *thread);

// samples.c: their samples.
void cp_thread_begin_accounts(cp_sampler *sampler, cp_thread *thread, uint64_t time, uint64_t cpu);
void cp_thread_take_capture(cp_sampler *sampler, cp_thread *thread, cp_queued *queued);
// Reads its CPU clock, and its stack if it has begun a wait. Returns whether it has run since the last look.
bool cp_thread_look(cp_sampler *sampler, cp_thread *thread);
void cp_thread_bill_wait(cp_sampler *sampler, cp_thread *thread, uint64_t time);
// The sample that a tick in the call where the thread now waits would have given.
void cp_thread_bill_withdrawn_tick(cp_sampler *sampler, cp_thread *thread, uint64_t ticked);
void cp_thread_settle(cp_sampler *sampler, cp_thread *thread, uint64_t time);
void cp_thread_bill_unsampled(cp_sampler *sampler, cp_thread *thread, uint64_t time, cp_share share);

// Passes come at the full rate for a while.
static inline void cp_sampler_stir(cp_sampler *sampler) { sampler->pace.stirred = sampler->last_pass; }
void cp_sampler_problem(cp_sampler *sampler, bool only_a_note, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
