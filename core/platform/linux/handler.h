// How a trigger reaches the signal handler, and tells it its token.
#pragma once
#include <stdatomic.h>
#include <stdint.h>

extern atomic_int cp_trigger_signal;

// A timer's value is this mark and its token. A perf event has only its descriptor.
enum { CP_TIMER_MARK = 0x63700000, CP_TOKEN_MASK = 0xfffff, CP_MAX_FINE_FD = 2048 };
extern _Atomic uint32_t cp_token_by_fd[CP_MAX_FINE_FD];
