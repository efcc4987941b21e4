// Failures: a status for the caller, and a line for cprof_last_error().
#pragma once
#include "cprof.h"

enum { CP_ERROR_SIZE = 1024 };

// Returns `status`. The arguments may include cprof_last_error(), to add context.
cprof_status cp_fail(cprof_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
cprof_status cp_out_of_memory(void);

#define CP_TRY(call)                                                                                                   \
    do {                                                                                                               \
        cprof_status cp_status_ = (call);                                                                              \
        if (cp_status_ != CPROF_OK) return cp_status_;                                                                 \
    } while (0)

#define CP_REQUIRE(pointer)                                                                                            \
    do {                                                                                                               \
        if (!(pointer)) return cp_fail(CPROF_ERROR_ARGUMENT, #pointer " must not be NULL");                            \
    } while (0)
