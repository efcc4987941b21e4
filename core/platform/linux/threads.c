#include "platform/linux/procfs.h"
#include "platform/linux/restart.h"
#include "platform/memory.h"
#include "platform/sandbox.h"
#include "platform/platform.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

extern void *__libc_stack_end;

// glibc gives the kernel a pointer into each thread's descriptor, always at the same offset.
static uintptr_t robust_list(int64_t tid) {
    uintptr_t head;
    size_t size;
    return cp_call_is_allowed(SYS_get_robust_list) && syscall(SYS_get_robust_list, (int)tid, &head, &size) == 0 ? head
                                                                                                                : 0;
}

static uintptr_t handle_of(int64_t tid) {
    if (tid == cp_thread_id()) return pthread_self();
    uintptr_t head = robust_list(tid);
    return head ? head - (robust_list(0) - pthread_self()) : 0;
}

static uintptr_t first_thread; // the one that runs on the process's original stack

__attribute__((constructor(110))) static void find_first_thread(void) {
    first_thread = handle_of(getpid());
    // If this process was forked by another thread, that thread's descriptor lies just above its stack.
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (first_thread == pthread_self() && here < first_thread && first_thread - here < 64 << 20) first_thread = 0;
}

void cp_thread_data_find(cp_thread_data *thread, int64_t tid) {
    uintptr_t handle = handle_of(tid);
    // glibc puts the descriptor of every other thread at the top of its stack.
    uintptr_t top = handle && handle == first_thread ? (uintptr_t)__libc_stack_end : handle;
    *thread = (cp_thread_data){tid, handle, top, top};
}

bool cp_thread_data_covers(cp_thread_data *thread, uintptr_t sp) {
    enum { LARGEST_STEP = 8 << 20 };
    if (sp >= thread->stack_high || (sp < thread->stack_low && thread->stack_low - sp > LARGEST_STEP)) return false;
    // The guard page ends this at the bottom of the stack, if `sp` is on another one.
    while (sp < thread->stack_low && cp_page_is_readable(thread->stack_low - 1))
        thread->stack_low = (thread->stack_low - 1) / CP_MEMORY_PAGE * CP_MEMORY_PAGE;
    return sp >= thread->stack_low;
}

cp_thread_list *cp_thread_list_open(void) { return (cp_thread_list *)opendir("/proc/self/task"); }
void cp_thread_list_close(cp_thread_list *list) { closedir((DIR *)list); }

size_t cp_thread_list_count(cp_thread_list *list) {
    struct stat status;
    // Directly, for the last pass comes after the destructor of a library that wraps fstat.
    return syscall(SYS_newfstatat, dirfd((DIR *)list), "", &status, AT_EMPTY_PATH) == 0 ? status.st_nlink - 2 : 0;
}

void cp_thread_list_read(cp_thread_list *list, cp_thread_ids *ids) {
    ids->count = 0;
    rewinddir((DIR *)list);
    for (const struct dirent *entry; (entry = readdir((DIR *)list));)
        if (entry->d_name[0] != '.' && !CP_PUSH(ids, strtoll(entry->d_name, NULL, 10))) return;
}

bool cp_thread_os_name(int64_t tid, char name[CP_OS_NAME_SIZE]) {
    if (!cp_task_file_read(tid, "comm", NULL, name, CP_OS_NAME_SIZE)) return false;
    name[strcspn(name, "\n")] = 0;
    return true;
}

void cp_thread_files_close(cp_thread_files *files) {
    if (files->position >= 0) close(files->position);
    if (files->scheduling >= 0) close(files->scheduling);
    *files = CP_NO_THREAD_FILES;
}

// A process that dropped privileges may no longer ask where its threads are, but may still ask whether they run.
static cp_thread_position locate_roughly(int64_t tid) {
    char text[128];
    const char *name_end = cp_task_file_read(tid, "stat", NULL, text, sizeof text) ? strrchr(text, ')') : NULL;
    int error = errno;
    bool lives = cp_thread_lives(tid);
    errno = error;
    if (!lives || (name_end && strchr("ZX", name_end[2]))) return CP_THREAD_GONE;
    if (!name_end) return CP_THREAD_UNKNOWN;
    return name_end[2] == 'R' ? CP_THREAD_RUNNABLE : CP_THREAD_HIDDEN;
}

// The file says "running", or has the call's number (-1 for none), its arguments, the stack pointer and the pc.
cp_thread_position cp_thread_locate(int64_t tid, cp_thread_files *files, cp_blocked_at *at) {
    char text[256];
    *at = (cp_blocked_at){0};
    if (!cp_task_file_read(tid, "syscall", &files->position, text, sizeof text))
        return errno == ESRCH ? CP_THREAD_GONE : locate_roughly(tid);
    char *rest;
    long call = strtol(text, &rest, 10);
    uintptr_t words[8];
    size_t count = 0;
    while (*rest == ' ' && count < CP_COUNT(words)) words[count++] = strtoull(rest, &rest, 16);
    if (count < 2) return CP_THREAD_RUNNABLE;
    if (call == SYS_restart_syscall && count > 4 && words[1] == CP_RESUMED_WAIT) count = 4;
    at->sp = words[count - 2];
    at->pc = words[count - 1];
    if (call >= 0) at->waits_on = words[0];
    at->polls = call == SYS_epoll_pwait || call == SYS_epoll_pwait2;
#ifdef SYS_epoll_wait
    at->polls |= call == SYS_epoll_wait;
#endif
    // Without a stack it has ended, or is one of the kernel's workers for io_uring.
    return at->sp || locate_roughly(tid) != CP_THREAD_GONE ? CP_THREAD_BLOCKED : CP_THREAD_GONE;
}

bool cp_thread_scheduling(int64_t tid, cp_thread_files *files, cp_scheduling *scheduling) {
    char text[80], *rest;
    if (!cp_task_file_read(tid, "schedstat", &files->scheduling, text, sizeof text)) return false;
    scheduling->queued = strtoull(text + strcspn(text, " "), &rest, 10);
    scheduling->switches = strtoull(rest, NULL, 10);
    return true;
}
