// The triggers' signal, which cprof shares with the program.
#include "platform/linux/handler.h"

#include "platform/linux/procfs.h"
#include "platform/linux/restart.h"
#include "platform/memory.h"
#include "platform/trigger.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// Both are ignored by default and passed on by debuggers, so a stray one harms nothing, even after exec. The first is
// the rarer. But Go, SBCL and PostgreSQL send it to their own threads, where it would merge with one of ours and be
// lost. The second only ever comes to a whole process.
enum { USUAL_SIGNAL = SIGURG, OTHER_SIGNAL = SIGWINCH };
atomic_int cp_trigger_signal = USUAL_SIGNAL;
static bool usual_signal_is_awaited;

static cp_interrupt_handler *_Atomic on_interrupt;
_Atomic uint32_t cp_token_by_fd[CP_MAX_FINE_FD];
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
    if (number != cp_trigger_signal || !has_handler(action) || passing == info) return;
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
    bool tick = info->si_code == SI_TIMER && (value & ~CP_TOKEN_MASK) == CP_TIMER_MARK;
    bool fine = info->si_code == POLL_IN && (unsigned)info->si_fd < CP_MAX_FINE_FD;
    if (tick) {
        bool unexplained = cp_call_end_for_pending_signal(context, number);
        bool in_kernel = on_interrupt(CP_INTERRUPT_TICK, value & CP_TOKEN_MASK, context);
        if (unexplained && in_kernel) cp_call_end_for_taken_signal(context, number);
    }
    if (fine) on_interrupt(CP_INTERRUPT_FINE, cp_token_by_fd[info->si_fd], context);
    if (tick || fine)
        cp_call_resume_timed_wait(context, number);
    else if (direct)
        pass_to_program(number, info, context);
    errno = saved;
}

bool cp_interrupts_claim(cp_interrupt_handler *handler) {
    struct sigaction *found = &program_actions[!program_action];
    if (sigaction(cp_trigger_signal, NULL, found) != 0) return true;
    bool claimed = found->sa_sigaction == handle && found->sa_flags & SA_SIGINFO;
    // The program may have put ours back with signal(), which loses the flags.
    if (found->sa_sigaction == handle) *found = (struct sigaction){.sa_handler = SIG_DFL};
    bool handled = has_handler(found);
    if (cp_trigger_signal == USUAL_SIGNAL && (found->sa_handler != SIG_DFL || usual_signal_is_awaited)) return false;
    if (claimed) return true;
    on_interrupt = handler;
    program_action = !program_action;
    struct sigaction ours = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    ours.sa_flags |= handled ? found->sa_flags & SA_RESTART : SA_RESTART;
    // sigfillset would leave out the C library's own, by which a thread could be cancelled inside the handler.
    memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
    struct sigaction replaced;
    // It may have set one just now.
    if (sigaction(cp_trigger_signal, &ours, &replaced) == 0 && replaced.sa_sigaction != handle &&
        replaced.sa_handler != found->sa_handler)
        sigaction(cp_trigger_signal, &replaced, NULL);
    return true;
}

// Ignoring a signal, however briefly, withdraws it wherever it is pending. Ours are sent to threads, so one that is
// pending for the whole process is the program's own, and is sent again.
static void withdraw_pending(const struct sigaction *next) {
    struct sigaction present, ignore = {.sa_handler = SIG_IGN};
    if (sigaction(cp_trigger_signal, NULL, &present) != 0 || present.sa_sigaction != handle) return;
    sigset_t pending;
    bool programs = sigpending(&pending) == 0 && sigismember(&pending, cp_trigger_signal);
    sigaction(cp_trigger_signal, &ignore, &present);
    sigaction(cp_trigger_signal, next && present.sa_sigaction == handle ? next : &present, NULL);
    if (programs) kill(getpid(), cp_trigger_signal);
}

void cp_interrupts_release(void) { withdraw_pending(&program_actions[program_action]); }

void cp_interrupts_change_signal(void) {
    cp_interrupts_release();
    cp_trigger_signal = OTHER_SIGNAL;
}

static bool lists(uint64_t signals, int number) { return signals >> (number - 1) & 1; }

bool cp_interrupts_blocked(int64_t tid) {
    uint64_t blocked, pending;
    if (!cp_task_status_read(tid, "\nSigBlk:", 16, &blocked) || !lists(blocked, cp_trigger_signal)) return false;
    usual_signal_is_awaited |= !lists(blocked, OTHER_SIGNAL);
    if (cp_task_status_read(tid, "\nSigPnd:", 16, &pending) && lists(pending, cp_trigger_signal))
        withdraw_pending(NULL);
    return true;
}
