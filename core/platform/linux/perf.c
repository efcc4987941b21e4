#include "platform/linux/perf.h"

#include "platform/sandbox.h"

#include <sys/syscall.h>
#include <unistd.h>

int cp_perf_open(struct perf_event_attr event, int64_t tid) {
    event.type = PERF_TYPE_SOFTWARE;
    event.size = sizeof event;
    event.exclude_kernel = event.exclude_hv = true;
    if (!cp_call_is_allowed(SYS_perf_event_open)) return -1;
    return (int)syscall(SYS_perf_event_open, &event, (int)tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}
