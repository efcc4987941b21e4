#include "run_signals.h"

#include "base/bytes.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};
static sigset_t held, original_mask;
static struct sigaction original_child_action;
static int witness = -1;
static pid_t witness_pid;

void cli_hold_signals(void) {
    sigemptyset(&held);
    sigaddset(&held, SIGCHLD);
    for (size_t i = 0; i < CP_COUNT(forwarded); i++) sigaddset(&held, forwarded[i]);
    sigset_t blocked = held;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, &original_mask);
    // If it was ignored, there would be no status to wait for.
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &original_child_action);
}

void cli_restore_signals(void) {
    sigaction(SIGCHLD, &original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

// Answers, for each signal number that it is sent, whether it has had that signal.
static _Noreturn void bear_witness(int channel) {
    // Under another name, so that `pkill cprof` does not look like a signal to the group. The arguments end where the
    // environment begins.
    prctl(PR_SET_NAME, "signal witness");
    char *arguments = program_invocation_name;
    if (*environ > arguments && *environ - arguments < 1 << 21) memset(arguments, 0, (size_t)(*environ - arguments));
    for (int number; read(channel, &number, sizeof number) > 0;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        // A service manager signals the processes one by one.
        bool had = sigtimedwait(&only, NULL, &(struct timespec){0, 5000000}) > 0;
        if (write(channel, &had, sizeof had) < 0) break;
    }
    _exit(0);
}

void cli_start_witness(void) {
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) != 0) return;
    witness_pid = fork();
    close(channel[witness_pid ? 1 : 0]);
    if (witness_pid == 0) bear_witness(channel[1]);
    witness = channel[0];
}

void cli_dismiss_witness(void) {
    close(witness);
    if (witness_pid > 0) waitpid(witness_pid, NULL, 0);
}

void cli_forward_next_signal(pid_t program) {
    siginfo_t signal;
    int number = sigwaitinfo(&held, &signal);
    if (number <= 0 || number == SIGCHLD) return;
    bool to_group = false;
    if (write(witness, &number, sizeof number) < 0 || read(witness, &to_group, sizeof to_group) < 0) to_group = false;
    if (to_group ? getpgid(program) != getpgrp() : signal.si_pid != program) kill(program, number);
}
