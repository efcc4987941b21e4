// CPython's remote debugging protocol changes with each release, so each process's own interpreter speaks it for us.
#include "attach.h"

#include "base/error.h"
#include "base/output.h"
#include "platform/platform.h"
#include "platform/plugin.h"
#include "profile/text.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HELPER_SECONDS = 15 };

typedef struct {
    int64_t target;
    pid_t helper;
    int complaint; // a pipe
} attempt;

static _Noreturn void give_up(const char *reason) {
    dprintf(STDOUT_FILENO, "%s", reason);
    _exit(1);
}

// The interpreter is a program of that process's choosing, so it gets no more rights than the process has.
static _Noreturn void become_helper(int64_t pid, const char *link, char *interpreter, char *script) {
    uid_t uid;
    gid_t gid;
    struct stat running, found;
    int program = open(interpreter, O_PATH | O_CLOEXEC);
    if (!cp_process_owner(pid, &uid, &gid) || stat(link, &running) != 0 || fstat(program, &found) != 0 ||
        running.st_dev != found.st_dev || running.st_ino != found.st_ino)
        give_up("its interpreter has been replaced, or is in another container");
    if (uid == 0 && found.st_uid != 0) give_up("it runs as root, from an interpreter that another user can change");
    bool other = uid != geteuid();
    if (other && (setgroups(0, NULL) != 0 || setgid(gid) != 0 || setuid(uid) != 0))
        give_up("it belongs to another user");
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, pid);
    alarm(HELPER_SECONDS);
    fexecve(program, (char *[]){interpreter, "-I", "-S", "-c", script, number, (char *)cp_library_folder(), NULL},
            other ? (char *[]){NULL} : environ);
    give_up("its interpreter cannot be run");
}

static bool begin_attempt(int64_t pid, char *script, attempt *begun) {
    char link[64], interpreter[PATH_MAX] = "";
    int ends[2];
    snprintf(link, sizeof link, "/proc/%" PRId64 "/exe", pid);
    if (readlink(link, interpreter, sizeof interpreter - 1) < 0 ||
        strncmp(cp_base_name(interpreter), "python", 6) != 0 || pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *begun = (attempt){pid, fork(), ends[0]};
    if (begun->helper == 0) {
        setsid();
        int nothing = open("/dev/null", O_RDWR);
        dup2(nothing, STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        dup2(nothing, STDERR_FILENO);
        closefrom(STDERR_FILENO + 1);
        become_helper(pid, link, interpreter, script);
    }
    close(ends[1]);
    if (begun->helper < 0) close(ends[0]);
    return begun->helper > 0;
}

static cprof_status end_attempt(const attempt *begun) {
    char complaint[512] = "";
    int status = 1;
    ssize_t size = read(begun->complaint, complaint, sizeof complaint - 1);
    close(begun->complaint);
    waitpid(begun->helper, &status, 0);
    if (status == 0) return CPROF_OK;
    return cp_fail(CPROF_ERROR_STATE, "cannot attach to Python process %" PRId64 ": %s. Otherwise, " CP_HOW_TO_REACH,
                   begun->target, size > 0 ? complaint : "its interpreter could not run our script");
}

cprof_status cli_attach_to_pythons(int64_t pid, const cp_listing *reachable) {
    char path[PATH_MAX + 32];
    cp_bytes script = {0};
    snprintf(path, sizeof path, "%s/cprof/attach.py", cp_library_folder());
    CP_TRY(cp_read_file(path, &script));
    cp_thread_ids family = {0};
    CP_ARRAY(attempt) attempts = {0};
    if (!CP_PUSH(&family, pid)) return cp_bytes_free(&script), cp_out_of_memory();
    for (size_t i = 0; i < family.count; i++) cp_process_children(family.items[i], &family);
    for (size_t i = 0; i < family.count && CP_RESERVE(&attempts, attempts.count + 1); i++)
        if (!cp_listing_has(reachable, family.items[i]))
            attempts.count += begin_attempt(family.items[i], (char *)script.data, &attempts.items[attempts.count]);
    bool any = reachable->count > 0;
    if (!any) cp_fail_to_reach(pid);
    // Backwards, so that the failure that remains is that of the process that was named.
    for (size_t i = attempts.count; i--;) any |= end_attempt(&attempts.items[i]) == CPROF_OK;
    free(attempts.items);
    free(family.items);
    cp_bytes_free(&script);
    return any ? CPROF_OK : CPROF_ERROR_STATE;
}
