// The clocks of platform.h, on any system. Prints "ok".
#include "platform/platform.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))
enum { MS = 1000000 };

static _Atomic int64_t worker;
static atomic_bool done;

static void *work(void *unused) {
    uint64_t cpu = 0;
    while (cpu < 300 * MS) CHECK(cp_thread_cpu_time(cp_thread_id(), &cpu));
    worker = cp_thread_id();
    while (!done) usleep(20000);
    return unused;
}

int main(void) {
    uint64_t start = cp_now(), before, after, cpu;
    pthread_t thread;
    CHECK(llabs((long long)(cp_unix_now() / 1000000000) - (long long)time(NULL)) < 60);
    CHECK(cp_thread_cpu_time(cp_thread_id(), &before));
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    while (!worker) usleep(20000);
    CHECK(worker != cp_thread_id());
    CHECK(cp_thread_cpu_time(worker, &cpu) && cpu >= 300 * MS && cpu < 400 * MS);
    CHECK(cp_thread_cpu_time(cp_thread_id(), &after) && after - before < 100 * MS);
    CHECK(cp_process_cpu_time() >= 250 * MS && cp_now() - start >= 250 * MS);
    done = true;
    pthread_join(thread, NULL);
    for (int tries = 0; cp_thread_cpu_time(worker, &cpu); tries++, usleep(20000)) CHECK(tries < 250);
    CHECK(!cp_thread_cpu_time(-1, &cpu));
    puts("ok");
    return 0;
}
