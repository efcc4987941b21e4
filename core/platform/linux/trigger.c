// Fine interrupts come from a user-mode perf task-clock event, and ticks from a CPU-time timer.
#include "platform/trigger.h"

#include "platform/linux/clocks.h"
#include "platform/linux/procfs.h"
#include "platform/linux/perf.h"
#include "platform/linux/restart.h"
#include "platform/sandbox.h"
#include "platform/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// Ignored by default and passed on by debuggers, so a stray one harms nothing, even after exec.
enum { SIGNAL = SIGURG, TIMER_MARK = 0x63700000, TOKEN_MASK = 0xfffff, MAX_FINE_FD = 2048 };

static cp_interrupt_handler *_Atomic on_interrupt;
static _Atomic uint32_t token_by_fd[MAX_FINE_FD];
// Two, so that one can be rewritten while a handler reads the other.
static struct sigaction program_actions[2];
static atomic_uint program_action;
static atomic_bool shared_with_go;

static bool also_handles(const struct sigaction *action, int number) {
    struct sigaction other;
    return sigaction(number, NULL, &other) == 0 && other.sa_sigaction == action->sa_sigaction;
}

// Go preempts a thread by sending it this signal, once. If one of ours is pending the kernel merges the two, and Go
// waits for ever. Its handler is made to bear spurious signals, so it gets ours as well, and none is ever withdrawn.
// It is known by these flags, by blocking every signal, and by serving SIGSEGV or SIGPIPE too.
static bool is_gos(const struct sigaction *action) {
    enum { FLAGS = SA_SIGINFO | SA_ONSTACK | SA_RESTART };
    return (action->sa_flags & FLAGS) == FLAGS && sigismember(&action->sa_mask, SIGHUP) &&
           (also_handles(action, SIGSEGV) || also_handles(action, SIGPIPE));
}

static void pass_to_program(int number, siginfo_t *info, void *context) {
    // Its handler may in turn call the one that it found, which is ours.
    static _Thread_local const siginfo_t *passing __attribute__((tls_model("initial-exec")));
    const struct sigaction *action = &program_actions[program_action];
    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN || passing == info) return;
    sigset_t mask;
    sigorset(&mask, &action->sa_mask, &((ucontext_t *)context)->uc_sigmask);
    sigaddset(&mask, number);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    passing = info;
    if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(number, info, context);
    else
        action->sa_handler(number);
    passing = NULL;
}

static void handle(int number, siginfo_t *info, void *context) {
    int saved = errno;
    uint32_t value = (uint32_t)info->si_value.sival_int;
    bool tick = info->si_code == SI_TIMER && (value & ~TOKEN_MASK) == TIMER_MARK;
    bool fine = info->si_code == POLL_IN && (unsigned)info->si_fd < MAX_FINE_FD;
    if (tick) {
        cp_call_end_if_program_would(context);
        on_interrupt(CP_INTERRUPT_TICK, value & TOKEN_MASK, context);
    }
    if (fine) on_interrupt(CP_INTERRUPT_FINE, token_by_fd[info->si_fd], context);
    if (!(tick || fine) || shared_with_go) pass_to_program(number, info, context);
    if (tick || fine) cp_call_resume_timed_wait(context, SIGNAL);
    errno = saved;
}

void cp_interrupts_claim(cp_interrupt_handler *handler) {
    struct sigaction *found = &program_actions[!program_action];
    if (sigaction(SIGNAL, NULL, found) != 0 || found->sa_sigaction == handle) return;
    on_interrupt = handler;
    program_action = !program_action;
    bool handled = found->sa_handler != SIG_DFL && found->sa_handler != SIG_IGN;
    shared_with_go = handled && is_gos(found);
    struct sigaction ours = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    ours.sa_flags |= handled ? found->sa_flags & SA_RESTART : SA_RESTART;
    // sigfillset would leave out the C library's own, by which a thread could be cancelled inside the handler.
    memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
    sigaction(SIGNAL, &ours, NULL);
}

// Ignoring a signal, however briefly, withdraws it wherever it is pending. Ours are sent to threads, so one that is
// pending for the whole process is the program's own, and is sent again.
static void withdraw_pending(const struct sigaction *next) {
    struct sigaction present, ignore = {.sa_handler = SIG_IGN};
    if (sigaction(SIGNAL, NULL, &present) != 0 || present.sa_sigaction != handle) return;
    sigset_t pending;
    bool programs = sigpending(&pending) == 0 && sigismember(&pending, SIGNAL);
    if (!shared_with_go) sigaction(SIGNAL, &ignore, &present);
    sigaction(SIGNAL, next && present.sa_sigaction == handle ? next : &present, NULL);
    if (programs && !shared_with_go) kill(getpid(), SIGNAL);
}

void cp_interrupts_release(void) { withdraw_pending(&program_actions[program_action]); }

static bool lists_signal(int64_t tid, const char *label) {
    uint64_t signals;
    return cp_task_status_read(tid, label, 16, &signals) && signals >> (SIGNAL - 1) & 1;
}

bool cp_interrupts_blocked(int64_t tid) {
    if (!lists_signal(tid, "\nSigBlk:")) return false;
    if (lists_signal(tid, "\nSigPnd:")) withdraw_pending(NULL);
    return true;
}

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
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGNAL, ._sigev_un._tid = (pid_t)tid};
    event.sigev_value.sival_int = (int)(TIMER_MARK | token);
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
    if (fd < MAX_FINE_FD && cp_descriptor_is_spare(fd)) {
        token_by_fd[fd] = token;
        struct f_owner_ex owner = {F_OWNER_TID, (pid_t)tid};
        if (fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, SIGNAL) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0)
            return trigger->fine = fd, true;
    }
    close(fd);
    return errno = EMFILE, false;
}
