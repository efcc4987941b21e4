// Fine interrupts come from a user-mode perf task-clock event, and ticks from a CPU-time timer.
#include "platform/trigger.h"

#include "platform/linux/clocks.h"
#include "platform/linux/handler.h"
#include "platform/linux/perf.h"
#include "platform/linux/procfs.h"
#include "platform/platform.h"
#include "platform/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t cp_scheduler_tick(void) {
    struct timespec resolution;
    return clock_getres(CLOCK_MONOTONIC_COARSE, &resolution) == 0 ? (uint64_t)resolution.tv_nsec : 10000000;
}

cp_tick_counts cp_tick_counts_of(int64_t tid) {
    uint64_t user, both;
    bool known = cp_clock_read(cp_thread_clock(tid, CP_CLOCK_USER_TICKS), &user) &&
                 cp_clock_read(cp_thread_clock(tid, CP_CLOCK_TICKS), &both);
    return known ? (cp_tick_counts){user, both - user} : (cp_tick_counts){0};
}

bool cp_trigger_set_tick(cp_trigger *trigger, int64_t tid, uint32_t token, uint64_t period) {
    if (!period) {
        if (trigger->tick >= 0) syscall(SYS_timer_delete, trigger->tick);
        trigger->tick = -1;
        return true;
    }
    if (!cp_call_is_allowed(SYS_timer_create)) return false;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = cp_trigger_signal, ._sigev_un._tid = (pid_t)tid};
    event.sigev_value.sival_int = (int)(CP_TIMER_MARK | token);
    if (trigger->tick < 0 &&
        syscall(SYS_timer_create, cp_thread_clock(tid, CP_CLOCK_EXACT), &event, &trigger->tick) != 0)
        return trigger->tick = -1, false;
    struct timespec every = cp_timespec(period);
    return syscall(SYS_timer_settime, trigger->tick, 0, &(struct itimerspec){every, every}, NULL) == 0;
}

bool cp_trigger_hold_tick(const cp_trigger *trigger) {
    enum { WAY_OUT_OF_A_WAIT = 50000 }; // ns
    struct itimerspec timer;
    if (trigger->tick < 0 || syscall(SYS_timer_gettime, trigger->tick, &timer) != 0) return false;
    if (timer.it_value.tv_sec || timer.it_value.tv_nsec >= WAY_OUT_OF_A_WAIT) return false;
    bool due = timer.it_value.tv_nsec == 1; // as the kernel shows a timer that has expired and not yet fired
    timer.it_value.tv_nsec = WAY_OUT_OF_A_WAIT;
    return syscall(SYS_timer_settime, trigger->tick, 0, &timer, NULL) == 0 && due;
}

static int open_event(int64_t tid, uint64_t period) {
    return cp_perf_open((struct perf_event_attr){.config = PERF_COUNT_SW_TASK_CLOCK, .sample_period = period}, tid);
}

// An event that never fires, and stays open.
void cp_triggers_warm_up(void) { open_event(0, 0); }

bool cp_trigger_set_fine(cp_trigger *trigger, int64_t tid, uint32_t token, uint64_t period) {
    if (!period) {
        if (trigger->fine >= 0) close(trigger->fine);
        trigger->fine = -1;
        return true;
    }
    if (trigger->fine >= 0) return ioctl(trigger->fine, PERF_EVENT_IOC_PERIOD, &period) == 0;
    int fd = open_event(tid, period);
    if (fd < 0) return false;
    if (fd < CP_MAX_FINE_FD && cp_descriptor_is_spare(fd)) {
        cp_token_by_fd[fd] = token;
        struct f_owner_ex owner = {F_OWNER_TID, (pid_t)tid};
        if (fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, cp_trigger_signal) == 0 &&
            fcntl(fd, F_SETFL, O_ASYNC) == 0)
            return trigger->fine = fd, true;
    }
    close(fd);
    return errno = EMFILE, false;
}
