// Things that programs do to their own process. The argument picks one.
#include "common.h"

#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef LARGE_VARIABLES
__attribute__((used)) static _Thread_local char large[12 << 20];
#endif

FRAME void work(double seconds) { spin(seconds); }

static void await(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void nothing(void) {}

static void becomes_a_daemon(void) {
    int alive[2];
    CHECK(pipe(alive) == 0);
    if (fork()) _exit(close(alive[1]) || read(alive[0], alive, 1)); // once the daemon has closed the pipe
    CHECK(daemon(0, 0) == 0);
    work(0.1);
    closefrom(0);
    sleep(1);
}

static void is_not_dumpable(void) { CHECK(prctl(PR_SET_DUMPABLE, 0) == 0); }
static void locks_its_memory(void) { CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0); }

static void vforks(void) {
    for (int i = 0; i < 200; i++) {
        pid_t child = vfork();                   // NOLINT
        if (child == 0) _exit(setuid(getuid())); // NOLINT
        await(child);
    }
}

static void is_stopped_and_continued(void) {
    pid_t self = getpid(), child = fork();
    for (int i = 0; child == 0; i++) {
        if (i == 40) _exit(0);
        kill(self, i % 2 ? SIGCONT : SIGSTOP);
        usleep(2000);
    }
    while (waitpid(child, NULL, WNOHANG) == 0) count_to(10000);
}

enum { SLEEPERS = 50, STOPS = 40, BETWEEN_STOPS = 60000 };
static pthread_barrier_t all_sampled;

FRAME void *sleep_through_stops(void *unused) {
    spin(0.006);
    pthread_barrier_wait(&all_sampled);
    double start = now();
    CHECK(usleep(STOPS * BETWEEN_STOPS) == 0 && now() - start >= STOPS * BETWEEN_STOPS / 1e6);
    return unused;
}

static void is_stopped_in_timed_waits(void) {
    pthread_t threads[SLEEPERS];
    pthread_barrier_init(&all_sampled, NULL, SLEEPERS + 1);
    for (int i = 0; i < SLEEPERS; i++) pthread_create(&threads[i], NULL, sleep_through_stops, NULL);
    pthread_barrier_wait(&all_sampled);
    pid_t self = getpid(), child = fork();
    for (int i = 0; child == 0; i++) {
        if (i == STOPS) _exit(0);
        usleep(BETWEEN_STOPS);
        kill(self, SIGSTOP);
        usleep(1500);
        kill(self, SIGCONT);
    }
    for (int i = 0; i < SLEEPERS; i++) pthread_join(threads[i], NULL);
    await(child);
}

static void *count_until_cancelled(void *unused) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT
    while (!unused) count_to(1000);
    return unused;
}

static void cancels_its_threads(void) {
    for (int i = 0; i < 1000; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, count_until_cancelled, NULL);
        usleep(2000);
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
}

static void on_fibre(void) { count_to(20000); }

static void unmaps_its_fibres(void) {
    enum { SIZE = 32 << 10 };
    static ucontext_t home, fibre;
    for (size_t turn = 0; cpu_now() < 0.3; turn++) {
        size_t size = SIZE * (1 + turn % 5);
        getcontext(&fibre);
        fibre.uc_stack =
            (stack_t){mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, size};
        fibre.uc_link = &home;
        makecontext(&fibre, on_fibre, 0);
        swapcontext(&home, &fibre);
        munmap(fibre.uc_stack.ss_sp, size);
    }
}

// As PostgreSQL does, to wake its processes.
static void reads_our_signal_from_a_descriptor(void) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGURG);
    spin(0.03);
    sigprocmask(SIG_BLOCK, &only, NULL);
    kill(getpid(), SIGURG);
    spin(0.15);
    struct signalfd_siginfo got = {0};
    for (int fd = signalfd(-1, &only, SFD_NONBLOCK); !got.ssi_signo || got.ssi_code != SI_USER;)
        CHECK(read(fd, &got, sizeof got) > 0);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    spin(0.05);
}

static sem_t in_loader, forked;

static int stay_until_forked(__attribute__((unused)) struct dl_phdr_info *module, __attribute__((unused)) size_t size,
                             __attribute__((unused)) void *unused) {
    sem_post(&in_loader);
    sem_wait(&forked);
    return 1;
}

static void *hold_loader(void *unused) {
    dl_iterate_phdr(stay_until_forked, NULL);
    return unused;
}

FRAME void in_child(void) { spin(0.1); }

static void forks_while_the_loader_is_locked(void) {
    pthread_t thread;
    sem_init(&in_loader, 0, 0);
    sem_init(&forked, 0, 0);
    pthread_create(&thread, NULL, hold_loader, NULL);
    sem_wait(&in_loader);
    pid_t child = fork();
    if (child == 0) exit((in_child(), 0));
    sem_post(&forked);
    await(child);
}

int main(int argc, char **argv) {
#define CASE(name)                                                                                                     \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(nothing),
                 CASE(becomes_a_daemon),
                 CASE(is_not_dumpable),
                 CASE(locks_its_memory),
                 CASE(vforks),
                 CASE(is_stopped_and_continued),
                 CASE(is_stopped_in_timed_waits),
                 CASE(cancels_its_threads),
                 CASE(unmaps_its_fibres),
                 CASE(reads_our_signal_from_a_descriptor),
                 CASE(forks_while_the_loader_is_locked)};
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) return cases[i].run(), work(0.1), 0;
    return 2;
}
