// A thread's id here is its Mach port.
#include "platform/platform.h"

#include <mach/mach.h>
#include <pthread.h>
#include <time.h>

uint64_t cp_now(void) { return clock_gettime_nsec_np(CLOCK_UPTIME_RAW); }
uint64_t cp_unix_now(void) { return clock_gettime_nsec_np(CLOCK_REALTIME); }
uint64_t cp_process_cpu_time(void) { return clock_gettime_nsec_np(CLOCK_PROCESS_CPUTIME_ID); }
int64_t cp_thread_id(void) { return pthread_mach_thread_np(pthread_self()); }

static uint64_t nanoseconds(time_value_t time) {
    return (uint64_t)time.seconds * 1000000000 + (uint64_t)time.microseconds * 1000;
}

bool cp_thread_cpu_time(int64_t tid, uint64_t *cpu) {
    thread_basic_info_data_t info;
    mach_msg_type_number_t size = THREAD_BASIC_INFO_COUNT;
    if (tid != (thread_t)tid ||
        thread_info((thread_t)tid, THREAD_BASIC_INFO, (thread_info_t)&info, &size) != KERN_SUCCESS)
        return false;
    *cpu = nanoseconds(info.user_time) + nanoseconds(info.system_time);
    return true;
}
