#include "platform/linux/clocks.h"

#include "platform/platform.h"
#include "platform/plugin.h"

#include <sys/syscall.h>
#include <unistd.h>

static __typeof__(clock_gettime) *read_clock = clock_gettime;

// The C library's own. One that is preloaded, such as libfaketime's, tells another time and takes locks.
__attribute__((constructor(101))) static void find_true_clocks(void) {
    void *found = cp_libc_function("clock_gettime");
    if (found) read_clock = found;
}

bool cp_clock_read(clockid_t clock, uint64_t *ns) {
    struct timespec now;
    if (read_clock(clock, &now) != 0) return false;
    *ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    return true;
}

static uint64_t read_or_zero(clockid_t clock) {
    uint64_t ns;
    return cp_clock_read(clock, &ns) ? ns : 0;
}

uint64_t cp_now(void) { return read_or_zero(CLOCK_MONOTONIC); }
uint64_t cp_coarse_now(void) { return read_or_zero(CLOCK_MONOTONIC_COARSE); }
uint64_t cp_unix_now(void) { return read_or_zero(CLOCK_REALTIME); }
uint64_t cp_process_cpu_time(void) { return read_or_zero(CLOCK_PROCESS_CPUTIME_ID); }
int64_t cp_thread_id(void) { return syscall(SYS_gettid); }
int64_t cp_main_thread_id(void) { return getpid(); }
bool cp_thread_lives(int64_t tid) { return tid == (pid_t)tid && syscall(SYS_tgkill, getpid(), (pid_t)tid, 0) == 0; }

bool cp_thread_cpu_time(int64_t tid, uint64_t *cpu) {
    return tid > 0 && tid < 1 << 28 && cp_clock_read(cp_thread_clock(tid, CP_CLOCK_EXACT), cpu);
}
