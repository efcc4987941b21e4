// What the native test programs share.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Keeps a function, and its frame, as written.
#define FRAME __attribute__((noinline, visibility("default")))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), abort()))

static inline double clock_seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}
static inline double now(void) { return clock_seconds(CLOCK_MONOTONIC); }
static inline double cpu_now(void) { return clock_seconds(CLOCK_THREAD_CPUTIME_ID); }

static inline __attribute__((always_inline)) void count_to(long count) {
    for (volatile long i = 0; i < count; i++) continue;
}
// Uses that much CPU, in the caller's own frame.
static inline __attribute__((always_inline)) void spin(double seconds) {
    for (double end = cpu_now() + seconds; cpu_now() < end;) count_to(40000);
}
