// A seccomp filter may kill whoever makes a call that it does not allow, as systemd's do.
#pragma once
#include <stdbool.h>

// By what has been found out so far. Only this is for signal handlers: the first use of the others may fork.
bool cp_call_is_known_to_kill(long number);
// Whether one of the calls that sandbox.c lists as optional can be made and survived. If not, errno is EPERM.
bool cp_call_is_allowed(long number);
// Whether a new thread of cprof's would survive the calls that it cannot do without.
bool cp_sandbox_allows_threads(void);

typedef enum { CP_SPARES_ALL, CP_SPARES_PRESENT_THREADS, CP_SPARES_NOTHING } cp_filter_effect;
struct sock_fprog;
// Takes account of a filter that the calling thread is about to install.
cp_filter_effect cp_sandbox_expect(const struct sock_fprog *filter, bool on_all_threads);
