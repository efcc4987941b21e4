#include "run_process.h"

#include "base/error.h"
#include "base/values.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};
static sigset_t held, original_mask;
static struct sigaction original_child_action;

static bool has_suffix(const char *word, const char *suffix) {
    const char *dot = strrchr(word, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

static bool is_on_path(const char *program) {
    const char *path = getenv("PATH");
    char candidate[PATH_MAX];
    for (cp_text folder; path && cp_next_item(&path, ':', &folder);) {
        snprintf(candidate, sizeof candidate, "%.*s/%s", (int)folder.size, folder.data, program);
        if (access(candidate, X_OK) == 0) return true;
    }
    return false;
}

// The one that this cprof was installed in, if that can be told.
static char *find_python(void) {
    static char path[PATH_MAX + 16];
    const char *given = getenv("CPROF_PYTHON"); // by `python -m cprof`
    if (given) snprintf(path, sizeof path, "%s", given);
    unsetenv("CPROF_PYTHON");
    if (given) return path;
    char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    if (slash) memcpy(slash, "/python3", sizeof "/python3");
    return slash && access(path, X_OK) == 0 ? path : "python3";
}

cprof_status cli_expand_command(const char *module, char **words, int count, char ***command) {
    char *python = find_python();
    if (!module && !count) return cp_fail(CPROF_ERROR_ARGUMENT, "run needs a program, as in: cprof run app.py");
    char **next = *command = calloc((size_t)count + 4, sizeof *next);
    if (!next) return cp_out_of_memory();
    bool is_python = !module && has_suffix(*words, ".py"), is_lua = !module && has_suffix(*words, ".lua");
    if ((is_python || is_lua) && access(*words, R_OK) != 0) {
        if (!is_on_path(*words)) return cp_fail(CPROF_ERROR_IO, "cannot read %s: %s", *words, strerror(errno));
        is_python = is_lua = false;
    }
    if (module || is_python) *next++ = python;
    if (module) *next++ = "-m", *next++ = (char *)module;
    if (is_lua) *next++ = is_on_path("lua5.4") ? "lua5.4" : "lua";
    memcpy(next, words, (size_t)count * sizeof *words);
    return CPROF_OK;
}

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

cprof_status cli_launch(char **command, pid_t *pid, int *status_if_failed) {
    int report[2], error = 0;
    *status_if_failed = 1;
    if (pipe2(report, O_CLOEXEC) != 0 || (*pid = fork()) < 0)
        return cp_fail(CPROF_ERROR_IO, "cannot start a process: %s", strerror(errno));
    if (*pid == 0) {
        sigaction(SIGCHLD, &original_child_action, NULL);
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
        execvp(*command, command);
        _exit(write(report[1], &errno, sizeof errno) < 0);
    }
    close(report[1]);
    bool failed = read(report[0], &error, sizeof error) > 0;
    close(report[0]);
    // The program has its own limit by now, and each of its processes takes two of our descriptors.
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (!failed) return CPROF_OK;
    *status_if_failed = error == ENOENT ? 127 : 126;
    return cp_fail(CPROF_ERROR_IO, "cannot run %s: %s", *command, strerror(error));
}

// What a terminal sends goes to the whole foreground group, so the program has had it already.
static bool reached_program(const siginfo_t *signal, pid_t pid) {
    bool hangup_for_leader = signal->si_signo == SIGHUP && getsid(0) == getpid();
    return signal->si_code == SI_KERNEL ? getpgid(pid) == getpgrp() && !hangup_for_leader : signal->si_pid == pid;
}

int cli_wait_for(pid_t pid) {
    for (;;) {
        for (siginfo_t child = {0}; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid;
             child.si_pid = 0) {
            if (child.si_pid == pid)
                return child.si_code == CLD_EXITED ? W_EXITCODE(child.si_status, 0) : child.si_status;
            waitpid(child.si_pid, NULL, 0); // an orphan, when we are a container's first process
        }
        siginfo_t signal;
        if (sigwaitinfo(&held, &signal) > 0 && signal.si_signo != SIGCHLD && !reached_program(&signal, pid))
            kill(pid, signal.si_signo);
    }
}

_Noreturn void cli_end_as(int wait_status) {
    if (WIFEXITED(wait_status)) exit(WEXITSTATUS(wait_status));
    int number = WTERMSIG(wait_status);
    fflush(NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); // the program's core dump is the one that matters
    signal(number, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    exit(128 + number); // a container's first process cannot kill itself
}
