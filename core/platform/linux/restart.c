#include "platform/linux/restart.h"

#include "base/bytes.h"
#include "platform/cpu.h"
#include "platform/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Whether some of these signals have handlers, and none of those asks for a restart.
static bool handlers_end_calls(const sigset_t *signals, const sigset_t *blocked) {
    bool some = false;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigismember(signals, number) != 1 || sigismember(blocked, number) ||
            sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
            continue;
        if (action.sa_flags & SA_RESTART) return false;
        some = true;
    }
    return some;
}

static bool program_has_other_threads(void) {
    struct stat threads;
    return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &threads, 0) == 0 &&
           (int)threads.st_nlink - 2 - cp_own_thread_count() > 1;
}

// The calls are direct: the C library's functions could cancel the thread, and a preloaded one could take a lock.
static bool descriptor_waits(int fd, short event) {
    struct pollfd wanted = {fd, event};
    return !(syscall(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) &&
           syscall(SYS_ppoll, &wanted, 1, &(struct timespec){0}, NULL, 0) == 0;
}

static bool opening_waits(int folder, const char *path, int flags) {
    struct stat file;
    return !(flags & (O_NONBLOCK | O_PATH | O_RDWR)) && syscall(SYS_newfstatat, folder, path, &file, 0) == 0 &&
           S_ISFIFO(file.st_mode);
}

// A thread that was about to make a call looks the same as one that was put back to it. So only a call that waits is
// ended: the signal could have done that in either case.
static bool waits(const cp_system_call *call) {
    const uintptr_t *argument = call->arguments;
    int first = (int)argument[0], second = (int)argument[1];
    switch (call->number) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_mq_timedreceive:
        return descriptor_waits(first, POLLIN);
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_mq_timedsend:
        return descriptor_waits(first, POLLOUT);
    case SYS_splice:
        return descriptor_waits(first, POLLIN) || descriptor_waits((int)argument[2], POLLOUT);
    case SYS_connect:
        return !(syscall(SYS_fcntl, first, F_GETFL) & O_NONBLOCK);
    case SYS_openat:
        return opening_waits(first, (const char *)argument[1], (int)argument[2]);
    case SYS_wait4:
        return !(argument[2] & WNOHANG);
    case SYS_waitid:
        return !(argument[3] & WNOHANG);
    case SYS_flock:
        return second == LOCK_SH || second == LOCK_EX;
    case SYS_fcntl:
        return second == F_SETLKW || second == F_OFD_SETLKW;
    case SYS_futex:
        return (second & FUTEX_CMD_MASK) == FUTEX_WAIT || (second & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    default:
        return false;
    }
}

bool cp_call_end_for_pending_signal(ucontext_t *context, int ours) {
    cp_system_call call;
    sigset_t pending;
    if (!cp_system_call_at(context, &call) || sigpending(&pending) != 0) return false;
    sigdelset(&pending, ours);
    if (handlers_end_calls(&pending, &context->uc_sigmask) && waits(&call)) cp_system_call_skip(context, -EINTR);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&pending, number) == 1 && !sigismember(&context->uc_sigmask, number)) return false;
    return true;
}

void cp_call_end_for_taken_signal(ucontext_t *context, int ours) {
    static const int never_taken[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPIPE, SIGXFSZ};
    if (!CP_SYSTEM_CALLS_LEAVE_A_TRACE) return; // with no signal to show, the thread may just be about to call
    cp_system_call call;
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, ours);
    for (size_t i = 0; i < CP_COUNT(never_taken); i++) sigdelset(&signals, never_taken[i]);
    if (cp_system_call_at(context, &call) && waits(&call) && program_has_other_threads() &&
        handlers_end_calls(&signals, &context->uc_sigmask))
        cp_system_call_skip(context, -EINTR);
}

void cp_call_resume_timed_wait(ucontext_t *context, int ours) {
    cp_system_call call;
    if (!cp_system_call_at(context, &call) || call.number != SYS_restart_syscall) return;
    sigset_t blocked = context->uc_sigmask;
    sigaddset(&blocked, ours);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    cp_registers at;
    cp_registers_from_context(&at, context);
    long result = syscall(SYS_restart_syscall, call.arguments[0], CP_RESUMED_WAIT, at.values[CP_REGISTER_SP],
                          at.pc + CP_SYSTEM_CALL_SIZE);
    cp_system_call_skip(context, result < 0 ? -errno : result);
}
