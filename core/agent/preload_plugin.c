// The stub that is preloaded into the programs of a session. It needs only libc, and opens the core locally, so that
// none of the core's symbols reach the program.
#include "agent/preload.h"
#include "agent/stub/wrappers.h"
#include "protocol/protocol.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CORE "libcprof.so.0"
// A report can tell other Luas by their native frames, which compiled code does not have.
#define NO_LUAJIT "there are no Lua frames, for cprof needs Lua 5.4, and this is LuaJIT"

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

// They abort if they find a second thread. Electron's and Qt's are the same.
static bool is_chromiums_helper(int argc, char **argv) {
    static const char handle[] = "--field-trial-handle=";
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--type=zygote") == 0 || strncmp(argv[i], handle, strlen(handle)) == 0) return true;
    return false;
}

static bool is_python(void) {
    char path[PATH_MAX] = "";
    return readlink("/proc/self/exe", path, sizeof path - 1) > 0 && strncmp(basename(path), "python", 6) == 0;
}

// These would take our atomics for races, and our memory for uninitialised.
static bool has_sanitizer(void) { return dlsym(RTLD_DEFAULT, "__tsan_init") || dlsym(RTLD_DEFAULT, "__msan_init"); }

// Python joins from its start-up hook: a handler set before it starts would show in signal.getsignal.
__attribute__((constructor)) static void start(int argc, char **argv) {
    int saved = errno;
    bool wanted = getenv(CP_CONTROL_VARIABLE) || getenv(CP_SOCKET_VARIABLE);
    if (wanted && is_python())
        waiting_python = getpid();
    else if (wanted && !has_sanitizer())
        join(dlsym(RTLD_DEFAULT, "luaJIT_setmode") ? NO_LUAJIT : NULL);
    if (is_chromiums_helper(argc, argv)) cp_stub_remove_recorder("Chromium's helpers allow no second thread");
    dlerror();
    errno = saved;
}

__attribute__((destructor)) static void report_absence(void) {
    char problem[PATH_MAX + 128];
    if (cp_preload_recorder || !waiting_python || waiting_python != getpid()) return;
    snprintf(problem, sizeof problem, "%s was not recorded: install cprof in that Python, and do not start it with -S",
             program_invocation_name);
    join(problem);
}
