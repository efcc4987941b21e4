// Shares a thread's time among its samples, so that the totals are measured and only the shares are sampled.
//
// All of a thread's time is on a CPU, queued for one, or blocked. CPU and queued time go to running samples, and
// blocked time to waiting ones. What no sample has seen yet is owed, and goes to the next sample of the right kind.
// Times are nanoseconds.
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t wall, cpu;
} cp_share;

// What made a thread take a sample of itself.
typedef enum {
    CP_CAUSE_PERIOD,      // a fine period ended in user mode; those that end in the kernel make none
    CP_CAUSE_USER_TICK,   // a scheduler tick in user mode, beside fine periods
    CP_CAUSE_KERNEL_TICK, // one in the kernel, beside fine periods: it stands for those that ended there
    CP_CAUSE_TICK,        // one without fine periods: it stands for all CPU time since the last
    CP_CAUSE_MARKER,
} cp_cause;

typedef struct {
    uint64_t grain;      // shares are multiples of this, which makes files much smaller
    uint64_t cpu;        // the thread's CPU clock, as far as it has been shared out or set aside
    uint64_t off;        // likewise for the time less that clock
    uint64_t queued;     // likewise for the system's count of queued time
    uint64_t period_end; // its CPU clock when a fine period last ended; 0 when not known
    uint64_t kernel;     // CPU time set aside for the next sample in the kernel
    cp_share carried;    // set aside for the next running sample
} cp_ledger;

// Time off the CPU, up to that moment, that has not been shared out.
uint64_t cp_ledger_off_owed(const cp_ledger *ledger, uint64_t time, uint64_t cpu);
// Takes the system's latest count of queued time. The new part of it goes to running samples if `to_running`.
void cp_ledger_note_queued(cp_ledger *ledger, uint64_t time, uint64_t cpu, uint64_t queued, bool to_running);

// How far along the CPU clock a tick's sample stands for, where there are no fine periods. One that falls in a system
// call is taken only as the call ends, at `cpu`, but stands for no more than its `ticked` time.
uint64_t cp_ledger_reach_of_tick(const cp_ledger *ledger, uint64_t cpu, uint64_t ticked, uint64_t tick);
// The share of a running sample.
cp_share cp_ledger_running(cp_ledger *ledger, cp_cause cause, uint64_t cpu, uint64_t period);
// Takes the kernel time that is still waiting for a sample of its own.
uint64_t cp_ledger_unclaimed(cp_ledger *ledger, uint64_t cpu, uint64_t period);
// The share of a waiting sample: all that is owed off the CPU.
cp_share cp_ledger_waiting(cp_ledger *ledger, uint64_t time, uint64_t cpu);
// Hands a share that has no stack to the next running sample.
void cp_ledger_carry(cp_ledger *ledger, cp_share share);
