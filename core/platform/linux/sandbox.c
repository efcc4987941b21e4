#include "platform/sandbox.h"

#include "base/bytes.h"
#include "platform/linux/filter.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Those that cprof makes and an ordinary program may not. Each is harmless with the arguments that try_in_child gives.
static const long unusual[] = {
    // Optional; mincore is libunwind's.
    SYS_perf_event_open, SYS_close_range, SYS_unshare, SYS_shmget, SYS_pidfd_open, SYS_get_robust_list,
    SYS_memfd_create, SYS_timer_create, SYS_mincore,
    // Needed.
    SYS_socket, SYS_connect, SYS_getsockopt, SYS_sendto, SYS_recvfrom, SYS_rt_sigtimedwait, SYS_rt_sigpending,
    SYS_tgkill, SYS_timer_settime, SYS_timer_gettime, SYS_timer_delete, SYS_ftruncate, SYS_pwrite64, SYS_getdents64,
    SYS_pipe2, SYS_getppid, SYS_sched_getaffinity, SYS_uname};
enum { OPTIONAL_COUNT = 9 };
#define NEEDED (~0u << OPTIONAL_COUNT)

// Those that a program has survived by the time it loads cprof, or that cannot be tried.
static const long ordinary[] = {SYS_openat, SYS_read,     SYS_pread64, SYS_close,   SYS_ioctl, SYS_prctl,
                                SYS_mmap,   SYS_mprotect, SYS_munmap,  SYS_madvise, SYS_exit};
// Those that the program's own threads make for cprof, mostly in its signal handler.
static const long on_program_threads[] = {SYS_rt_sigreturn,  SYS_rt_sigprocmask, SYS_rt_sigpending, SYS_rt_sigaction,
                                          SYS_clock_gettime, SYS_gettid,         SYS_getpid,        SYS_tgkill,
                                          SYS_futex,         SYS_fcntl,          SYS_ppoll,         SYS_newfstatat};

static atomic_uint lethal; // a bit for each unusual call
static atomic_bool tried;  // a filter can be added but never removed

// A child, which sends no SIGCHLD, makes the calls from `*reached` on, until one kills it.
static bool try_in_child(volatile size_t *reached) {
    pid_t child = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        for (; *reached < CP_COUNT(unusual); ++*reached)
            syscall(unusual[*reached], unusual[*reached] == SYS_socket ? AF_UNIX : -1L, -1L, -1L, -1L, -1L);
        syscall(SYS_exit_group, 0);
    }
    while (child > 0 && waitpid(child, NULL, (int)__WCLONE) < 0 && errno == EINTR) continue;
    return child > 0;
}

static unsigned find_lethal_calls(void) {
    size_t *reached = mmap(NULL, sizeof *reached, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (reached == MAP_FAILED) return ~NEEDED;
    unsigned found = 0;
    for (; *reached < CP_COUNT(unusual) && try_in_child(reached); ++*reached)
        if (*reached < CP_COUNT(unusual)) found |= 1u << *reached;
    // With no child to ask, only the call that filters most often deny is done without.
    if (*reached < CP_COUNT(unusual)) found |= 1;
    munmap(reached, sizeof *reached);
    return found;
}

static unsigned lethal_calls(void) {
    if (!tried && prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0) {
        // Neither the program's handlers nor one for SIGSYS may run in the child.
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        lethal |= find_lethal_calls();
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        tried = true;
    }
    return lethal;
}

bool cp_call_is_known_to_kill(long number) {
    for (size_t i = 0; lethal && i < CP_COUNT(unusual); i++)
        if (unusual[i] == number) return lethal >> i & 1;
    return false;
}

bool cp_call_is_allowed(long number) {
    return lethal_calls() && cp_call_is_known_to_kill(number) ? errno = EPERM, false : true;
}

bool cp_sandbox_allows_threads(void) { return !(lethal_calls() & NEEDED); }

static unsigned killed_by(const struct sock_fprog *filter, const long *calls, size_t count) {
    unsigned killed = 0;
    for (size_t i = 0; i < count; i++) killed |= (unsigned)cp_filter_may_kill(filter, calls[i]) << i;
    return killed;
}

cp_filter_effect cp_sandbox_expect(const struct sock_fprog *filter, bool on_all_threads) {
    lethal_calls();
    unsigned killed = killed_by(filter, unusual, CP_COUNT(unusual));
    bool in_handler = killed_by(filter, on_program_threads, CP_COUNT(on_program_threads));
    if (in_handler || killed_by(filter, ordinary, CP_COUNT(ordinary))) killed |= NEEDED;
    lethal |= cp_filter_may_kill(filter, SYS_clone) ? killed | NEEDED : killed;
    tried = true;
    if (in_handler || (on_all_threads && killed & NEEDED)) return CP_SPARES_NOTHING;
    return lethal & NEEDED ? CP_SPARES_PRESENT_THREADS : CP_SPARES_ALL;
}
