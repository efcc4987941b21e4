// The stub that is preloaded into the programs of a session. It needs only libc, and opens the core locally, so that
// none of the core's symbols reach the program.
#include "control/protocol.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CORE "libcprof.so.0"

static pid_t waiting_python;

static void *open_core(void) {
    Dl_info stub;
    char path[PATH_MAX];
    void *core = dlopen(CORE, RTLD_NOW | RTLD_NOLOAD);
    if (core || !dladdr(&waiting_python, &stub)) return core;
    snprintf(path, sizeof path, "%.*s../" CORE, (int)(basename(stub.dli_fname) - stub.dli_fname), stub.dli_fname);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void join(const char *problem) {
    void *core = open_core();
    void (*report)(const char *) = core ? dlsym(core, "cp_report_problem") : NULL;
    void (*join_all)(void) = core ? dlsym(core, "cp_join_from_environment") : NULL;
    if (report && problem) report(problem);
    if (join_all) join_all();
}

static bool is_python(void) {
    char path[PATH_MAX] = "";
    return readlink("/proc/self/exe", path, sizeof path - 1) > 0 && strncmp(basename(path), "python", 6) == 0;
}

// Python joins from its start-up hook: a handler set before it starts would show in signal.getsignal.
__attribute__((constructor)) static void start(void) {
    int saved = errno;
    bool wanted = getenv(CP_CONTROL_VARIABLE) || getenv(CP_SOCKET_VARIABLE);
    if (wanted && is_python())
        waiting_python = getpid();
    else if (wanted && !dlsym(RTLD_DEFAULT, "__tsan_init")) // it would take our atomics for races
        join(NULL);
    dlerror();
    errno = saved;
}

__attribute__((destructor)) static void report_absence(void) {
    char problem[PATH_MAX + 128];
    if (waiting_python != getpid() || dlopen(CORE, RTLD_NOW | RTLD_NOLOAD)) return;
    snprintf(problem, sizeof problem, "%s was not recorded: install cprof in that Python, and do not start it with -S",
             program_invocation_name);
    join(problem);
}
