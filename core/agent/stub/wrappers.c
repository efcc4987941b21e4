// The preloaded stub's versions of the few calls that cprof's presence would spoil.
#include "agent/stub/wrappers.h"

#include "agent/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

const cp_recorder_handle *cp_preload_recorder;

static int64_t recorder_thread(void) { return cp_preload_recorder ? cp_preload_recorder->thread() : 0; }

bool cp_stub_remove_recorder(const char *why_for_good) {
    int64_t tid = recorder_thread();
    if (!tid || !cp_preload_recorder->step_aside(why_for_good)) return false;
    // The kernel counts a thread for a moment after it has been joined.
    for (int tries = 1000; tries && syscall(SYS_tgkill, getpid(), (int)tid, 0) == 0; tries--) usleep(100);
    return true;
}

static int restore_recorder(int result) {
    int saved = errno;
    cp_preload_recorder->come_back();
    errno = saved;
    return result;
}

static bool has_other_capabilities(int64_t tid) {
    struct __user_cap_header_struct caller = {_LINUX_CAPABILITY_VERSION_3, 0}, other = {caller.version, (int)tid};
    struct __user_cap_data_struct callers[_LINUX_CAPABILITY_U32S_3], others[_LINUX_CAPABILITY_U32S_3];
    return tid && syscall(SYS_capget, &caller, callers) == 0 && syscall(SYS_capget, &other, others) == 0 &&
           memcmp(callers, others, sizeof callers) != 0;
}

// Defines next_NAME, the C library's function. It is looked up at load too, for a call after fork may not do that.
#define FIND_NEXT(name)                                                                                                \
    static __typeof__(name) *next_##name(void) {                                                                       \
        static void *_Atomic found;                                                                                    \
        if (!found) found = dlsym(RTLD_NEXT, #name);                                                                   \
        return found;                                                                                                  \
    }                                                                                                                  \
    __attribute__((constructor)) static void find_##name(void) { next_##name(); }

// The kernel lets only a process with one thread enter a user, mount or time namespace.
#define NEEDS_ONE_THREAD(name, parameters, ...)                                                                        \
    FIND_NEXT(name)                                                                                                    \
    int name parameters {                                                                                              \
        int result = next_##name()(__VA_ARGS__);                                                                       \
        if (result == 0 || (errno != EINVAL && errno != EUSERS) || !cp_stub_remove_recorder(NULL)) return result;      \
        return restore_recorder(next_##name()(__VA_ARGS__));                                                           \
    }

// The C library repeats such a call in every thread, and aborts if the results differ. They may once the program has
// changed its capabilities, which each thread has for itself.
#define CHANGES_ALL_THREADS(name, parameters, ...)                                                                     \
    FIND_NEXT(name)                                                                                                    \
    int name parameters {                                                                                              \
        if (!has_other_capabilities(recorder_thread()) || !cp_stub_remove_recorder(NULL))                              \
            return next_##name()(__VA_ARGS__);                                                                         \
        return restore_recorder(next_##name()(__VA_ARGS__));                                                           \
    }

NEEDS_ONE_THREAD(unshare, (int flags), flags)
NEEDS_ONE_THREAD(setns, (int fd, int nstype), fd, nstype)
CHANGES_ALL_THREADS(setuid, (uid_t uid), uid)
CHANGES_ALL_THREADS(setgid, (gid_t gid), gid)
CHANGES_ALL_THREADS(seteuid, (uid_t uid), uid)
CHANGES_ALL_THREADS(setegid, (gid_t gid), gid)
CHANGES_ALL_THREADS(setreuid, (uid_t ruid, uid_t euid), ruid, euid)
CHANGES_ALL_THREADS(setregid, (gid_t rgid, gid_t egid), rgid, egid)
CHANGES_ALL_THREADS(setresuid, (uid_t ruid, uid_t euid, uid_t suid), ruid, euid, suid)
CHANGES_ALL_THREADS(setresgid, (gid_t rgid, gid_t egid, gid_t sgid), rgid, egid, sgid)
CHANGES_ALL_THREADS(setgroups, (size_t n, const gid_t *groups), n, groups)
CHANGES_ALL_THREADS(initgroups, (const char *user, gid_t group), user, group)

static void expect_filter(long filter, bool on_all_threads) {
    int saved = errno;
    if (cp_preload_recorder) cp_preload_recorder->expect_filter((const struct sock_fprog *)filter, on_all_threads);
    errno = saved;
}

static void expect_strict_mode(void) {
    struct sock_filter kill = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD);
    expect_filter((long)&(struct sock_fprog){1, &kill}, false);
}

static void expect_prctl(int option, long mode, long filter) {
    enum { SET_SYSCALL_DISPATCH = 59 }; // which older headers lack
    if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER) expect_filter(filter, false);
    // The second traps the reading of the clock, and the third every call.
    if ((option == PR_SET_SECCOMP && mode == SECCOMP_MODE_STRICT) || (option == PR_SET_TSC && mode == PR_TSC_SIGSEGV) ||
        (option == SET_SYSCALL_DISPATCH && mode))
        expect_strict_mode();
}

// These two stand in for variadic functions. With fixed parameters they end in a jump, and add no frame to stacks.
int wrapped_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
long wrapped_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

FIND_NEXT(prctl)
int wrapped_prctl(int option, long a, long b, long c, long d) {
    expect_prctl(option, a, b);
    return next_prctl()(option, a, b, c, d);
}

#if __GLIBC_PREREQ(2, 34) // before, dlsym allocates, and an allocator may call this as it starts
FIND_NEXT(syscall)
long wrapped_syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_prctl) expect_prctl((int)a, b, c);
    if (number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_STRICT && !(int)b) expect_strict_mode();
    if (number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_FILTER) expect_filter(c, b & SECCOMP_FILTER_FLAG_TSYNC);
    return next_syscall()(number, a, b, c, d, e, f);
}
#endif
