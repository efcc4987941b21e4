// The kernel's per-thread clocks, by thread id: pthread_getcpuclockid needs a handle that may have been freed.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

typedef enum {
    CP_CLOCK_TICKS = 0,      // advances at each scheduler tick that finds the thread running
    CP_CLOCK_USER_TICKS = 1, // and this, at each that finds it in user mode
    CP_CLOCK_EXACT = 2,
} cp_clock_kind;

static inline clockid_t cp_thread_clock(int64_t tid, cp_clock_kind kind) {
    enum { PER_THREAD = 4 };
    return (clockid_t)(~(uint32_t)tid << 3 | PER_THREAD | kind);
}

bool cp_clock_read(clockid_t clock, uint64_t *ns);

static inline struct timespec cp_timespec(uint64_t ns) {
    return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}
