// Forks while other threads dawdle inside each of cprof's locks, the loader's lock and a walk of their stacks.
#include "common.h"

#include "cprof.h"
#include "sampler/language.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int module_visitor(struct dl_phdr_info *, size_t, void *);

static _Atomic pid_t parent;

static void dawdle(void) {
    if (getpid() == parent && gettid() != parent) usleep(1000);
}

// The C library does not call these through the symbols, so only cprof does.
int pthread_mutex_lock(pthread_mutex_t *mutex) {
    static int (*_Atomic next)(pthread_mutex_t *);
    if (!next) next = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    int result = next(mutex);
    dawdle();
    return result;
}

static int visit_slowly(__attribute__((unused)) struct dl_phdr_info *module, __attribute__((unused)) size_t size,
                        __attribute__((unused)) void *unused) {
    dawdle();
    return 1;
}

int dl_iterate_phdr(module_visitor *callback, void *data) {
    static int (*_Atomic next)(module_visitor *, void *);
    if (!next) next = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    next(visit_slowly, NULL);
    return next(callback, data);
}

static bool walk_slowly(cp_walk *walk) {
    if (walk->own_thread) dawdle();
    return true;
}

// A thread's first marker, and its end, take locks.
static void *record_once(void *name) {
    cprof_span_end(cprof_span_begin(name));
    return NULL;
}

static void record_in_a_new_thread(const char *name) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, record_once, (void *)name) == 0);
    pthread_join(thread, NULL);
}

static void *record_always(void *unused) {
    while (parent) record_in_a_new_thread("parent");
    return unused;
}

static void *compute_always(void *unused) {
    while (parent) count_to(10000);
    return unused;
}

static _Noreturn void use_every_lock(void) {
    record_in_a_new_thread("child");
    dl_iterate_phdr(visit_slowly, NULL);
    cp_walks_wait();
    _exit(0);
}

static volatile pid_t child;
static void end_hung_child(__attribute__((unused)) int number) { kill(child, SIGKILL); }

int main(void) {
    static const cp_language slow = {.walk = walk_slowly};
    cp_language_add(&slow);
    parent = getpid();
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, record_always, NULL);
    pthread_create(&threads[1], NULL, compute_always, NULL);
    CHECK(signal(SIGALRM, end_hung_child) != SIG_ERR);
    for (int i = 0, status; i < 60; i++) {
        usleep(random() % 4000);
        if (!(child = fork())) use_every_lock();
        alarm(10);
        CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
        alarm(0);
    }
    parent = 0;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return 0;
}
