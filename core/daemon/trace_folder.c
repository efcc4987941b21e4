// The folder in which the daemon keeps traces, as trace-TIME-PID.cprof. It touches no file of any other name.
#include "daemon/captures.h"

#include "base/error.h"
#include "base/output.h"
#include "base/values.h"
#include "platform/platform.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DIGITS_3 "[0-9][0-9][0-9]"
#define TRACE_NAME "trace-[0-9][0-9]" DIGITS_3 DIGITS_3 "T" DIGITS_3 DIGITS_3 "." DIGITS_3 DIGITS_3 "Z-*.cprof"

cprof_status cp_trace_folder_create(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    if (access(path, W_OK | X_OK) == 0) return CPROF_OK;
    return cp_fail(CPROF_ERROR_IO, "cannot keep traces in %s: %s", folder, strerror(errno));
}

static int is_ours(const struct dirent *entry) {
    return fnmatch(TRACE_NAME, entry->d_name, 0) == 0 || fnmatch(TRACE_NAME ".*.partial", entry->d_name, 0) == 0;
}

// Keeps the `fresh` trace, and as many of the newest others as fit. A partial file is that of a daemon that was killed.
static void trim(const char *folder, int folder_fd, const char *fresh, uint64_t room) {
    struct dirent **entries = NULL;
    bool full = false;
    for (int i = scandir(folder, &entries, is_ours, alphasort); i-- > 0; free(entries[i])) {
        const char *name = entries[i]->d_name;
        struct stat file;
        if (!strcmp(name, fresh) || fstatat(folder_fd, name, &file, AT_SYMLINK_NOFOLLOW) != 0) continue;
        bool partial = fnmatch(TRACE_NAME, name, 0) != 0;
        full |= !partial && (uint64_t)file.st_size > room;
        if (partial || full)
            unlinkat(folder_fd, name, 0);
        else
            room -= (uint64_t)file.st_size;
    }
    free(entries);
}

cprof_status cp_trace_folder_add(const char *folder, uint64_t quota, int64_t pid, cp_text trace, char path[PATH_MAX]) {
    if (trace.size > quota)
        return cp_fail(CPROF_ERROR_STATE, "a trace of %zu bytes exceeds the daemon's whole quota", trace.size);
    CP_TRY(cp_trace_folder_create(folder));
    uint64_t now = cp_unix_now();
    char date[32];
    strftime(date, sizeof date, "%Y%m%dT%H%M%S", gmtime_r(&(time_t){(time_t)(now / CP_SECOND)}, &(struct tm){0}));
    snprintf(path, PATH_MAX, "%s/trace-%s.%06" PRIu64 "Z-%" PRId64 ".cprof", folder, date,
             now % CP_SECOND / CP_MICROSECOND, pid);
    // Daemons that share the folder must not take each other's partial files for leftovers.
    int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 0; flock(folder_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && tries < 100; tries++)
        usleep(10000);
    cprof_status status = cp_write_file(path, trace);
    if (status == CPROF_OK) trim(folder, folder_fd, strrchr(path, '/') + 1, quota - trace.size);
    if (folder_fd >= 0) close(folder_fd);
    return status;
}
