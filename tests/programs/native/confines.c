// confines HOW: a program that puts itself under a seccomp filter between two spells of work.
#include "common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##verdict)
#define ON(call, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(verdict)
#define FILTER(...)                                                                                                    \
    (&(struct sock_fprog){sizeof((struct sock_filter[]){__VA_ARGS__}) / sizeof(struct sock_filter),                    \
                          (struct sock_filter[]){__VA_ARGS__}})

FRAME void before(void) { spin(0.1); }
FRAME void after(void) { count_to(100000000); }

static void on_this_thread(const struct sock_fprog *filter) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) == 0);
}

static void on_all_threads(const struct sock_fprog *filter) {
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, filter) == 0);
}

static void start_children(void) {
    for (int executes = 0, status; executes < 2; executes++) {
        if (fork() == 0) _exit(executes && execlp("true", "true", NULL));
        CHECK(wait(&status) > 0 && status == 0);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, 4096L) < 0); // as libraries do, to learn whether there are filters
    before();
    const char *how = argv[1];
    if (strcmp(how, "strict") == 0) CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    static volatile char dispatching; // while set, a system call raises SIGSYS
    if (strcmp(how, "no clock") == 0) CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    if (strcmp(how, "dispatch") == 0)
        CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0L, 0L, &dispatching) == 0), dispatching = 1;
    if (strcmp(how, "allowlist") == 0)
        on_this_thread(FILTER(LOAD(nr), ON(write, ALLOW), ON(exit_group, ALLOW), RETURN(KILL_PROCESS)));
    if (strcmp(how, "no sockets") == 0) on_this_thread(FILTER(LOAD(nr), ON(socket, KILL_PROCESS), RETURN(ALLOW)));
    if (strcmp(how, "no files on any thread") == 0) on_all_threads(FILTER(LOAD(nr), ON(pread64, TRAP), RETURN(ALLOW)));
    if (strcmp(how, "no debugging on any thread") == 0)
        on_all_threads(FILTER(LOAD(nr), ON(ptrace, KILL_PROCESS), ON(perf_event_open, KILL_PROCESS), RETURN(ALLOW)));
    if (strcmp(how, "no sockets") == 0 || strcmp(how, "no debugging on any thread") == 0) start_children();
    after();
    dispatching = 0;
    CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
    return strcmp(how, "strict") == 0 ? (int)syscall(SYS_exit, 0) : 0;
}
