// Programs that do things with signals. The argument picks one.
#include "common.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t received[NSIG];
static void count(int number) { received[number]++; }

FRAME void work(double seconds) { spin(seconds); }

static void own_handlers(void) {
    signal(SIGPROF, count);
    signal(SIGALRM, count);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100000}}, NULL);
    work(0.4);
    printf("%d %d\n", received[SIGPROF], received[SIGALRM]);
}

static void takes_our_signal(void) {
    signal(SIGURG, count);
    usleep(200000);
    received[SIGURG] = 0;
    for (int i = 0; i < 3; i++) {
        work(0.1);
        CHECK(raise(SIGURG) == 0);
    }
    printf("%d\n", received[SIGURG]);
}

static void (*previous)(int);

static void count_and_pass_on(int number) {
    count(number);
    // As a handler of one argument leaves the other registers.
    if (previous != SIG_DFL) ((void (*)(int, long, long))(void (*)(void))previous)(number, 8, 24);
    NO_TAIL_CALL();
}

static void takes_both_our_signals(void) {
    signal(SIGURG, count);
    usleep(200000);
    previous = signal(SIGWINCH, count_and_pass_on);
    work(0.1);
    usleep(200000);
    received[SIGWINCH] = 0;
    for (int i = 0; i < 3; i++) CHECK(kill(getpid(), SIGWINCH) == 0), work(0.03);
    signal(SIGWINCH, previous);
    work(0.11);
    printf("%d\n", received[SIGWINCH]);
}

static void *count_with_a_mask(void *unused) {
    sigset_t all, none;
    sigfillset(&all);
    while (!received[SIGUSR1]) {
        pthread_sigmask(SIG_BLOCK, &all, &none);
        count_to(3000);
        pthread_sigmask(SIG_SETMASK, &none, NULL);
    }
    return unused;
}

// As Go and SBCL do, to interrupt a thread. Prints how many never came.
static void sends_our_signal_to_a_thread(void) {
    pthread_t thread;
    signal(SIGURG, count);
    usleep(200000);
    pthread_create(&thread, NULL, count_with_a_mask, NULL);
    int lost = 0;
    for (double end = now() + 1; now() < end && !lost;) {
        received[SIGURG] = 0;
        pthread_kill(thread, SIGURG);
        for (double deadline = now() + 5; !received[SIGURG] && !lost; usleep(20)) lost = now() > deadline;
    }
    received[SIGUSR1] = 1;
    pthread_join(thread, NULL);
    printf("%d\n", lost);
}

static void awaits_our_signal(void) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGURG);
    sigprocmask(SIG_BLOCK, &only, NULL);
    work(0.3);
}

static void resets_all(void) {
    for (int number = 1; number < 32; number++) signal(number, SIG_DFL);
    work(0.3);
}

static void *block_and_work(void *unused) {
    sigset_t all;
    sigfillset(&all);
    work(0.05);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    work(0.4);
    printf("%d\n", sigtimedwait(&all, NULL, &(struct timespec){0, 1000000}));
    return unused;
}

static void blocks_all(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, block_and_work, NULL);
    pthread_setname_np(thread, "deaf");
    work(0.3);
    pthread_join(thread, NULL);
}

static void *work_on_small_stacks(void *unused) {
    enum { PAGE = 4096, CLASSIC_SIGSTKSZ = 8192 };
    char *area = mmap(NULL, PAGE + CLASSIC_SIGSTKSZ, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(area, PAGE, PROT_NONE);
    work(0.15);
    // A CPU with very large registers refuses so small a stack.
    if (sysconf(_SC_MINSIGSTKSZ) < CLASSIC_SIGSTKSZ - 2048)
        sigaltstack(&(stack_t){area + PAGE, 0, CLASSIC_SIGSTKSZ}, NULL);
    work(0.15);
    return unused;
}

static void small_stacks(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, work_on_small_stacks, NULL) == 0);
    pthread_join(thread, NULL);
}

static void exit_with_42(int number) { _exit(number == SIGSEGV ? 42 : 1); }

static void real_fault(void) {
    signal(SIGSEGV, exit_with_42);
    work(0.1);
    *(volatile int *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

FRAME void handler_that_works(int number) {
    work(0.2);
    received[number]++;
}

FRAME void works_in_handler(void) {
    signal(SIGUSR1, handler_that_works);
    CHECK(raise(SIGUSR1) == 0);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"own_handlers", own_handlers},
                 {"takes_our_signal", takes_our_signal},
                 {"takes_both_our_signals", takes_both_our_signals},
                 {"sends_our_signal_to_a_thread", sends_our_signal_to_a_thread},
                 {"awaits_our_signal", awaits_our_signal},
                 {"resets_all", resets_all},
                 {"blocks_all", blocks_all},
                 {"small_stacks", small_stacks},
                 {"real_fault", real_fault},
                 {"works_in_handler", works_in_handler}};
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) return cases[i].run(), 0;
    return 2;
}
