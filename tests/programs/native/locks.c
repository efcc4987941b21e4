// Threads that live in the allocator, the loader and the unwinder, and fork meanwhile.
#include "common.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *library_path;
static double end;

static int count_module(struct dl_phdr_info *info, size_t size, void *count) {
    *(size_t *)count += info && size;
    return 0;
}

static void *allocate(void *unused) {
    while (now() < end) free(realloc(malloc((size_t)random() % 300000 + 1), 100)); // NOLINT
    return unused;
}

static void *load(void *unused) {
    while (now() < end) {
        void *library = dlopen(library_path, RTLD_NOW);
        ((void (*)(double))dlsym(library, "exported"))(1e-5);
        dlclose(library);
    }
    return unused;
}

static void *unwind(void *unused) {
    void *frames[16];
    for (size_t count = 0; now() < end; backtrace(frames, 16)) dl_iterate_phdr(count_module, &count);
    return unused;
}

int main(int argc, char **argv) {
    library_path = argv[argc - 1];
    end = now() + 1.5;
    void *(*jobs[])(void *) = {allocate, load, unwind};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, jobs[i], NULL);
    for (int status; now() < end; usleep(20000)) {
        pid_t child = fork();
        if (child == 0) {
            spin(0.002);
            _exit(0);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return 0;
}
