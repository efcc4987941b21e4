// Programs with threads. The argument picks one, and each prints the CPU time that it measured.
#include "common.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static atomic_long used_microseconds;

FRAME void work(double seconds) { spin(seconds); }

static void *work_for(void *microseconds) {
    work((double)(long)microseconds / 1e6);
    used_microseconds += (long)(cpu_now() * 1e6);
    return NULL;
}

static void run_threads(int batches, int at_once, long microseconds) {
    pthread_t threads[8];
    for (int batch = 0; batch < batches; batch++) {
        for (int i = 0; i < at_once; i++) CHECK(pthread_create(&threads[i], NULL, work_for, (void *)microseconds) == 0);
        for (int i = 0; i < at_once; i++) pthread_join(threads[i], NULL);
    }
    printf("%f\n", (double)used_microseconds / 1e6);
}

FRAME void *parked(void *unused) {
    pause();
    return unused;
}

static void thousand_parked(void) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
    pthread_t thread;
    for (int i = 0; i < 1000; i++) CHECK(pthread_create(&thread, NULL, parked, NULL) == 0);
    run_threads(1, 1, 500000);
}

// Prints how many timers and descriptors the process has, cprof's included.
static void print_holdings(void) {
    usleep(100000);
    int timers = 0;
    FILE *list = fopen("/proc/self/timers", "r");
    CHECK(list);
    for (char line[200]; fgets(line, sizeof line, list);) timers += strncmp(line, "ID:", 3) == 0;
    CHECK(fclose(list) == 0);
    glob_t descriptors;
    CHECK(glob("/proc/self/task/*/fd/*", 0, NULL, &descriptors) == 0);
    printf("%d %zu\n", timers, descriptors.gl_pathc);
    globfree(&descriptors);
}

static void come_and_go(void) {
    print_holdings();
    run_threads(20, 2, 15000);
    print_holdings();
}

static void *outlive_main(void *unused) {
    work(0.2);
    printf("still buffered\n");
    return unused;
}

static void main_leaves_first(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, outlive_main, NULL);
    pthread_exit(NULL);
}

static void closes_everything(void) {
    int lowest = open("/dev/null", O_RDONLY), others = 0;
    work(0.1);
    for (int fd = lowest + 1; fd < 1024; fd++) others += close(fd) == 0;
    work(0.2);
    printf("%d %d\n", lowest, others);
}

static void leaves_proc_behind(void) {
    CHECK(chroot(".") == 0);
    run_threads(1, 1, 200000);
    usleep(100000);
}

FRAME void in_kernel(int fd) {
    static char bytes[1 << 17];
    CHECK(read(fd, bytes, sizeof bytes) > 0);
}

static void user_and_kernel(void) {
    int fd = open("/dev/urandom", O_RDONLY);
    double kernel = 0;
    while (cpu_now() < 2) {
        count_to(200000 + random() % 400000);
        double start = cpu_now();
        in_kernel(fd);
        kernel += cpu_now() - start;
    }
    printf("%f\n", kernel / cpu_now());
}

FRAME void tenth_of_each_millisecond(double until) {
    while (now() < until) continue;
}

static void periodic(void) {
    for (long ms = (long)(now() * 1000), last = ms + 2000; ms < last; ms++) {
        tenth_of_each_millisecond(((double)ms + 0.1) / 1000);
        while (now() < (double)(ms + 1) / 1000) continue;
    }
}

static pid_t reused_id;

// The first to come chooses the id. It rests at the end, so that all its CPU time is seen at any rate.
static void *work_under_the_id(void *milliseconds) {
    if (!reused_id) reused_id = gettid();
    if (gettid() != reused_id) return NULL;
    work((double)(long)milliseconds / 1e3);
    usleep(100000);
    return milliseconds;
}

static bool ran_under_the_id(long milliseconds) {
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, NULL, work_under_the_id, (void *)milliseconds) == 0);
    pthread_join(thread, &result);
    return result;
}

// It must be root in a PID namespace of its own.
static void reuses_an_id(void) {
    int last_id = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    ran_under_the_id(150);
    // The kernel frees an id a moment after its thread has ended.
    do CHECK(lseek(last_id, 0, SEEK_SET) == 0 && dprintf(last_id, "%d", reused_id - 1) > 0);
    while (!ran_under_the_id(80));
    printf("%d\n", reused_id);
}

int main(int argc, char **argv) {
    const char *name = argv[argc - 1];
    if (!strcmp(name, "serial")) run_threads(1, 1, 800000);
    if (!strcmp(name, "parallel")) run_threads(1, 8, 100000);
    if (!strcmp(name, "short")) run_threads(5000, 2, 50);
    if (!strcmp(name, "come_and_go")) come_and_go();
    if (!strcmp(name, "parked")) thousand_parked();
    if (!strcmp(name, "main_leaves_first")) main_leaves_first();
    if (!strcmp(name, "closes_everything")) closes_everything();
    if (!strcmp(name, "user_and_kernel")) user_and_kernel();
    if (!strcmp(name, "leaves_proc_behind")) leaves_proc_behind();
    if (!strcmp(name, "reuses_an_id")) reuses_an_id();
    if (!strcmp(name, "periodic")) periodic();
    return 0;
}
