#include "platform/linux/restart.h"

#include "platform/cpu.h"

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

static bool next_signal_ends_calls(const sigset_t *blocked) {
    sigset_t pending;
    if (sigpending(&pending) != 0) return false;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigismember(&pending, number) == 1 && !sigismember(blocked, number) &&
            sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            return !(action.sa_flags & SA_RESTART);
    }
    return false;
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

void cp_call_end_if_program_would(ucontext_t *context) {
    cp_system_call call;
    if (cp_system_call_at(context, &call) && next_signal_ends_calls(&context->uc_sigmask) && waits(&call))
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
