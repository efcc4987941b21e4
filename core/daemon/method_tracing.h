// One trace for each process, which the program asks for and the daemon allows and keeps.
#pragma once
#include "cprof.h"

#include <limits.h>

typedef struct {
    const char *name, *signature; // of the function that the program called, as its language spells them
    const char *path;             // or NULL
    int64_t buffer_size, flags, interval_us;
} cp_tracing_call;

// A refusal is CPROF_OK, with `allowed` false and the reason in cprof_last_error().
cprof_status cp_method_tracing_start(const cp_tracing_call *call, bool *allowed);
// `kept_at` is where the trace is, or empty if none was running.
cprof_status cp_method_tracing_stop(char kept_at[PATH_MAX]);
