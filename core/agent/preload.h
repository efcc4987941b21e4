// What the preloaded stub and the core know of each other.
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct sock_fprog;

// How the stub gets the recorder's thread out of the way of a call that cannot bear it.
typedef struct {
    // Its id, if it is cprof's only thread here, or 0. Safe in a signal handler and after vfork.
    int64_t (*thread)(void);
    // Ends the thread and its links, as exec would. If this returns true, call come_back, which joins them again.
    // With a reason, which the profile gives, it is for good.
    bool (*step_aside)(const char *why_for_good);
    void (*come_back)(void);
    // Call it before a seccomp filter is installed. cprof leaves for good, if it could not bear the filter.
    void (*expect_filter)(const struct sock_fprog *filter, bool on_all_threads);
} cp_recorder_handle;

// The stub defines it, and the core sets it as it loads.
extern const cp_recorder_handle *cp_preload_recorder __attribute__((weak));
// Completes the handle and sets that, if the stub is there.
void cp_preload_offer(cp_recorder_handle *handle);
