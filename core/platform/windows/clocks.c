#include "platform/platform.h"

#include <windows.h>

static uint64_t nanoseconds(FILETIME time) { return ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) * 100; }

uint64_t cp_now(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (uint64_t)((unsigned __int128)count.QuadPart * 1000000000 / frequency.QuadPart);
}

uint64_t cp_unix_now(void) {
    const uint64_t from_1601_to_1970 = UINT64_C(11644473600) * 1000000000;
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return nanoseconds(now) - from_1601_to_1970;
}

uint64_t cp_process_cpu_time(void) {
    FILETIME start, end, kernel, user;
    if (!GetProcessTimes(GetCurrentProcess(), &start, &end, &kernel, &user)) return 0;
    return nanoseconds(kernel) + nanoseconds(user);
}

int64_t cp_thread_id(void) { return GetCurrentThreadId(); }

// These times advance only at the scheduler's ticks.
bool cp_thread_cpu_time(int64_t tid, uint64_t *cpu) {
    HANDLE thread = tid == (DWORD)tid ? OpenThread(THREAD_QUERY_INFORMATION | SYNCHRONIZE, FALSE, (DWORD)tid) : NULL;
    if (!thread) return false;
    FILETIME start, end, kernel, user;
    bool known = GetProcessIdOfThread(thread) == GetCurrentProcessId() &&
                 WaitForSingleObject(thread, 0) == WAIT_TIMEOUT && GetThreadTimes(thread, &start, &end, &kernel, &user);
    CloseHandle(thread);
    if (known) *cpu = nanoseconds(kernel) + nanoseconds(user);
    return known;
}
