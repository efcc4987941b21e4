#pragma once
#include <linux/perf_event.h>
#include <stdint.h>

// A software event of one thread, in user mode only, which needs no privilege. On failure -1, and errno says why.
int cp_perf_open(struct perf_event_attr event, int64_t tid);
