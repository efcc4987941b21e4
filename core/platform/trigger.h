// Interrupting running threads. An interrupt only ever comes while its thread is in user mode, or as it returns there,
// so no system call fails or returns early because of one.
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    CP_INTERRUPT_FINE, // at the rate asked, but silent when the moment falls in the kernel
    CP_INTERRUPT_TICK, // at scheduler ticks; after a tick in the kernel, on the way out of it
} cp_interrupt_kind;

// Runs in a signal handler. `token` is a trigger's, perhaps one that has since been given to another thread.
// Returns whether this is a tick that is known to have fallen in the kernel.
typedef bool cp_interrupt_handler(cp_interrupt_kind kind, uint32_t token, void *context);

// Call it often: it takes the signal back if the program set a handler, and passes the program's own signals on.
// False if the program has a use for that signal. Then switch off every trigger, change the signal, and claim again.
bool cp_interrupts_claim(cp_interrupt_handler *handler);
void cp_interrupts_change_signal(void);
void cp_interrupts_release(void);
// Whether a thread blocks the signal. If so, any that is pending is withdrawn, so that sigwait cannot receive it.
bool cp_interrupts_blocked(int64_t tid);

uint64_t cp_scheduler_tick(void);

// Nanoseconds, which grow by a tick at each scheduler tick that finds the thread in that mode.
typedef struct {
    uint64_t user, kernel;
} cp_tick_counts;
cp_tick_counts cp_tick_counts_of(int64_t tid);

// The first fine trigger on an idle machine takes some 15 ms to set. This gets that over with, for other processes too.
void cp_triggers_warm_up(void);

typedef struct {
    int tick, fine; // -1 when off
} cp_trigger;
#define CP_NO_TRIGGER ((cp_trigger){-1, -1})

// Periods are of the thread's CPU time, and 0 switches that kind off. On failure errno says why.
bool cp_trigger_set_tick(cp_trigger *trigger, int64_t tid, uint32_t token, uint64_t period);
// For a thread in a long wait: withdraws a tick that fell as it entered, and lets none fall as it leaves. Such a tick
// would be handled along with whatever breaks into the wait, and could change what becomes of the call.
// Returns whether one was due.
bool cp_trigger_hold_tick(const cp_trigger *trigger);
bool cp_trigger_set_fine(cp_trigger *trigger, int64_t tid, uint32_t token, uint64_t period);
