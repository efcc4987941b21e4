// A seccomp filter may kill whoever makes a call that it does not allow, as systemd's do.
//
// The first use of any of these under a filter forks, so they are not for signal handlers.
#pragma once
#include <stdbool.h>

// Whether one of the calls that sandbox.c lists as optional can be made and survived. If not, errno is EPERM.
bool cp_call_is_allowed(long number);
// Whether a new thread of cprof's would survive the calls that it cannot do without.
bool cp_sandbox_allows_threads(void);

typedef enum { CP_SPARES_ALL, CP_SPARES_PRESENT_THREADS, CP_SPARES_NOTHING } cp_filter_effect;
struct sock_fprog;
// Takes account of a filter that the calling thread is about to install.
cp_filter_effect cp_sandbox_expect(const struct sock_fprog *filter, bool on_all_threads);
