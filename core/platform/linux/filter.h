#pragma once
#include <linux/filter.h>
#include <stdbool.h>

// Whether a seccomp filter could kill, or raise SIGSYS in, a thread that makes this call with some arguments.
// The filter is the program's, and may be invalid.
bool cp_filter_may_kill(const struct sock_fprog *filter, long call);
