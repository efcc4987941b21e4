// A perf event that only logs the thread's context switches, and signals at each.
#include "platform/waking.h"

#include "platform/linux/perf.h"
#include "platform/linux/procfs.h"
#include "platform/service.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

static size_t ring_size(void) { return 2 * (size_t)sysconf(_SC_PAGESIZE); }

// Older kernels accept all of this, and then signal only for samples.
static bool signals_for_records(void) {
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "6.10") >= 0;
}

bool cp_waking_open(cp_waking *waking, int64_t tid) {
    struct perf_event_attr event = {
        .config = PERF_COUNT_SW_DUMMY, .context_switch = true, .watermark = true, .wakeup_watermark = 1};
    int fd = signals_for_records() ? cp_perf_open(event, tid) : -1;
    if (fd < 0) return false;
    bool watched = cp_descriptor_is_spare(fd) && cp_service_watch(fd);
    void *ring = watched ? mmap(NULL, ring_size(), PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (ring == MAP_FAILED) return close(fd), false;
    *waking = (cp_waking){ring, fd};
    return true;
}

void cp_waking_close(cp_waking *waking) {
    if (!waking->ring) return;
    munmap(waking->ring, ring_size());
    close(waking->fd);
    waking->ring = NULL;
}
