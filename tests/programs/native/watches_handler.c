// A library to preload, which counts the allocations and locks of a watched thread inside a handler for SIGURG.
#include "common.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

static _Thread_local bool watched __attribute__((tls_model("initial-exec")));
static _Atomic int calls;

void watch(bool on) { watched = on; }
int calls_in_handler(void) { return calls; }

// A signal is blocked while its handler runs.
static void note_call(void) {
    sigset_t mask;
    if (watched && pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0) calls += sigismember(&mask, SIGURG);
}

// dlsym may allocate, so the allocator is reached by its other names.
#define ALLOCATES(type, name, parameters, ...)                                                                         \
    type __libc_##name parameters;                                                                                     \
    type name parameters { return note_call(), __libc_##name(__VA_ARGS__); }

#define LOCKS(name, parameters, ...)                                                                                   \
    int name parameters {                                                                                              \
        static __typeof__(name) *_Atomic next;                                                                         \
        if (!next) next = dlsym(RTLD_NEXT, #name);                                                                     \
        return note_call(), next(__VA_ARGS__);                                                                         \
    }

ALLOCATES(void *, malloc, (size_t size), size)
ALLOCATES(void *, calloc, (size_t nmemb, size_t size), nmemb, size)
ALLOCATES(void *, realloc, (void *ptr, size_t size), ptr, size)
ALLOCATES(void, free, (void *ptr), ptr)
LOCKS(pthread_mutex_lock, (pthread_mutex_t * mutex), mutex)
LOCKS(dladdr, (const void *address, Dl_info *info), address, info)
LOCKS(dl_iterate_phdr, (int (*callback)(struct dl_phdr_info *, size_t, void *), void *data), callback, data)
