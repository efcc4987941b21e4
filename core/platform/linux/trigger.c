// Fine interrupts come from a user-mode perf task-clock event, and ticks from a CPU-time timer.
#include "platform/trigger.h"

#include "platform/linux/clocks.h"
#include "platform/linux/procfs.h"
#include "platform/linux/perf.h"
#include "platform/linux/restart.h"
#include "platform/sandbox.h"
#include "platform/memory.h"
#include "platform/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TIMER_MARK = 0x63700000, TOKEN_MASK = 0xfffff, MAX_FINE_FD = 2048 };

// Both are ignored by default and passed on by debuggers, so a stray one harms nothing, even after exec. The first is
// the rarer. But Go, SBCL and PostgreSQL send it to their own threads, where it would merge with one of ours and be
// lost. The second only ever comes to a whole process.
enum { USUAL_SIGNAL = SIGURG, OTHER_SIGNAL = SIGWINCH };
static atomic_int our_signal = USUAL_SIGNAL;
static bool usual_signal_is_awaited;

static cp_interrupt_handler *_Atomic on_interrupt;
static _Atomic uint32_t token_by_fd[MAX_FINE_FD];
// Two, so that one can be rewritten while a handler reads the other.
static struct sigaction program_actions[2];
static atomic_uint program_action;

static bool has_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void pass_to_program(int number, siginfo_t *info, void *context) {
    // Its handler may in turn call the one that it found, which is ours.
    static _Thread_local const siginfo_t *passing __attribute__((tls_model("initial-exec")));
    const struct sigaction *action = &program_actions[program_action];
    if (number != our_signal || !has_handler(action) || passing == info) return;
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

// The kernel puts both on the stack, side by side.
static bool are_the_kernels(uintptr_t info, uintptr_t context) {
    enum { NEAR = 1024 };
    return info != context && info - context + NEAR < 2 * NEAR && info > (uintptr_t)__builtin_frame_address(0);
}

static void handle(int number, siginfo_t *info, void *context) {
    // A handler that took its place may call it with the number alone, as readline's does. A sanitizer passes copies.
    bool direct = are_the_kernels((uintptr_t)info, (uintptr_t)context);
    if (!direct && !(cp_page_is_readable((uintptr_t)info) && cp_page_is_readable((uintptr_t)context))) return;
    int saved = errno;
    uint32_t value = (uint32_t)info->si_value.sival_int;
    bool tick = info->si_code == SI_TIMER && (value & ~TOKEN_MASK) == TIMER_MARK;
    bool fine = info->si_code == POLL_IN && (unsigned)info->si_fd < MAX_FINE_FD;
    if (tick) {
        cp_call_end_if_program_would(context);
        on_interrupt(CP_INTERRUPT_TICK, value & TOKEN_MASK, context);
    }
    if (fine) on_interrupt(CP_INTERRUPT_FINE, token_by_fd[info->si_fd], context);
    if (tick || fine)
        cp_call_resume_timed_wait(context, number);
    else if (direct)
        pass_to_program(number, info, context);
    errno = saved;
}

bool cp_interrupts_claim(cp_interrupt_handler *handler) {
    struct sigaction *found = &program_actions[!program_action];
    if (sigaction(our_signal, NULL, found) != 0) return true;
    bool claimed = found->sa_sigaction == handle && found->sa_flags & SA_SIGINFO;
    // The program may have put ours back with signal(), which loses the flags.
    if (found->sa_sigaction == handle) *found = (struct sigaction){.sa_handler = SIG_DFL};
    bool handled = has_handler(found);
    if (our_signal == USUAL_SIGNAL && (found->sa_handler != SIG_DFL || usual_signal_is_awaited)) return false;
    if (claimed) return true;
    on_interrupt = handler;
    program_action = !program_action;
    struct sigaction ours = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    ours.sa_flags |= handled ? found->sa_flags & SA_RESTART : SA_RESTART;
    // sigfillset would leave out the C library's own, by which a thread could be cancelled inside the handler.
    memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
    struct sigaction replaced;
    // It may have set one just now.
    if (sigaction(our_signal, &ours, &replaced) == 0 && replaced.sa_sigaction != handle &&
        replaced.sa_handler != found->sa_handler)
        sigaction(our_signal, &replaced, NULL);
    return true;
}

// Ignoring a signal, however briefly, withdraws it wherever it is pending. Ours are sent to threads, so one that is
// pending for the whole process is the program's own, and is sent again.
static void withdraw_pending(const struct sigaction *next) {
    struct sigaction present, ignore = {.sa_handler = SIG_IGN};
    if (sigaction(our_signal, NULL, &present) != 0 || present.sa_sigaction != handle) return;
    sigset_t pending;
    bool programs = sigpending(&pending) == 0 && sigismember(&pending, our_signal);
    sigaction(our_signal, &ignore, &present);
    sigaction(our_signal, next && present.sa_sigaction == handle ? next : &present, NULL);
    if (programs) kill(getpid(), our_signal);
}

void cp_interrupts_release(void) { withdraw_pending(&program_actions[program_action]); }

void cp_interrupts_change_signal(void) {
    cp_interrupts_release();
    our_signal = OTHER_SIGNAL;
}

static bool lists(uint64_t signals, int number) { return signals >> (number - 1) & 1; }

bool cp_interrupts_blocked(int64_t tid) {
    uint64_t blocked, pending;
    if (!cp_task_status_read(tid, "\nSigBlk:", 16, &blocked) || !lists(blocked, our_signal)) return false;
    usual_signal_is_awaited |= !lists(blocked, OTHER_SIGNAL);
    if (cp_task_status_read(tid, "\nSigPnd:", 16, &pending) && lists(pending, our_signal)) withdraw_pending(NULL);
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
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = our_signal, ._sigev_un._tid = (pid_t)tid};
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
        if (fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, our_signal) == 0 &&
            fcntl(fd, F_SETFL, O_ASYNC) == 0)
            return trigger->fine = fd, true;
    }
    close(fd);
    return errno = EMFILE, false;
}
