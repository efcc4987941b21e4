// interrupted ROUNDS MILLISECONDS [restarting] [threaded]: another process signals this one each time that it has
// waited so long. Prints how many signals the waiting thread handled, how many ended its wait, and the wait's CPU time.
//
// The wait is the opening of a FIFO by a very long path, so that a scheduler tick often falls in the call.
#include "common.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static atomic_int *handled; // shared with the sender
static _Thread_local volatile int handled_here;

static void count(__attribute__((unused)) int number) { handled_here++, ++*handled; }

static void make_long_path(void) {
    enum { LINKS = 30 };
    CHECK(mkfifo("0", 0600) == 0);
    char target[PATH_MAX], name[16];
    size_t dots = 0;
    while (dots < sizeof target - sizeof name) target[dots++] = '.', target[dots++] = '/';
    for (int link = 1; link <= LINKS; link++) {
        snprintf(target + dots, sizeof name, "%d", link - 1);
        snprintf(name, sizeof name, "%d", link);
        CHECK(symlink(target, link < LINKS ? name : "far") == 0);
    }
}

static bool waits(pid_t pid) {
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/wchan", pid);
    int file = open(text, O_RDONLY);
    ssize_t size = read(file, text, sizeof text);
    CHECK(size > 0 && close(file) == 0);
    return memmem(text, (size_t)size, "partner", 7) || memmem(text, (size_t)size, "fifo", 4);
}

static void send_signals(pid_t pid, int rounds, useconds_t delay) {
    for (int sent = 0;; sent++) {
        while (*handled < sent || !waits(pid)) usleep(100);
        if (sent == rounds) _exit(open("0", O_WRONLY) < 0);
        usleep(delay);
        kill(pid, SIGALRM);
    }
}

static void *idle(__attribute__((unused)) void *unused) {
    while (pause()) continue;
    return NULL;
}

static double cpu_of_waits;

FRAME bool wait_ends_by_signal(void) {
    double start = cpu_now();
    bool failed = open("far", O_RDONLY) < 0;
    CHECK(!failed || errno == EINTR);
    cpu_of_waits += cpu_now() - start;
    return failed;
}

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    handled = mmap(NULL, sizeof *handled, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    make_long_path();
    pid_t pid = getpid();
    if (fork() == 0) send_signals(pid, (int)strtol(argv[1], NULL, 10), (useconds_t)strtol(argv[2], NULL, 10) * 1000);

    struct sigaction action = {.sa_handler = count};
    for (int i = 3; i < argc; i++) {
        if (strcmp(argv[i], "restarting") == 0) action.sa_flags = SA_RESTART;
        if (strcmp(argv[i], "threaded") == 0) CHECK(pthread_create(&(pthread_t){0}, NULL, idle, NULL) == 0);
    }
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    spin(0.03); // until it is being sampled
    int ended = 0;
    for (; wait_ends_by_signal(); ended++) spin(0.002);
    printf("%d %d %f\n", handled_here, ended, cpu_of_waits);
    return 0;
}
