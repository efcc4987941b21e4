#include "platform/alarm.h"

#include "platform/linux/clocks.h"
#include "platform/linux/procfs.h"
#include "platform/linux/wake.h"
#include "platform/platform.h"
#include "platform/sandbox.h"

#include <sys/syscall.h>
#include <unistd.h>

int cp_alarm_create(void) {
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = CP_WAKE_SIGNAL, ._sigev_un._tid = (pid_t)cp_thread_id()};
    int alarm;
    return syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &alarm) == 0 ? alarm : CP_NO_ALARM;
}

static bool count_filters(int64_t tid, uint64_t *count) {
    return cp_task_status_read(tid, "\nSeccomp_filters:", 10, count);
}

bool cp_alarm_may_be_set_by(int64_t tid) {
    uint64_t theirs, ours;
    return count_filters(tid, &theirs) && (!theirs || (count_filters(cp_thread_id(), &ours) && theirs == ours));
}

void cp_alarm_set(int alarm, uint64_t delay) {
    if (cp_call_is_known_to_kill(SYS_timer_settime)) return; // by a filter that came during the doze
    syscall(SYS_timer_settime, alarm, 0, &(struct itimerspec){.it_value = cp_timespec(delay)}, NULL);
}

void cp_alarm_destroy(int alarm) {
    if (alarm != CP_NO_ALARM) syscall(SYS_timer_delete, alarm);
}
