#include "platform/linux/procfs.h"

#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

bool cp_descriptor_is_spare(int fd) {
    enum { RESERVE = 16 };
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd + RESERVE < limit.rlim_cur;
}

bool cp_task_file_read(int64_t tid, const char *name, int *kept, char *text, size_t size) {
    int fd = kept ? *kept : -1;
    if (fd < 0) {
        char path[64];
        snprintf(path, sizeof path, "/proc/self/task/%" PRId64 "/%s", tid, name);
        if ((fd = open(path, O_RDONLY | O_CLOEXEC)) < 0) return false;
        if (kept && cp_descriptor_is_spare(fd)) *kept = fd;
    }
    ssize_t got = pread(fd, text, size - 1, 0);
    int error = errno;
    if (!kept || *kept != fd) close(fd);
    text[got > 0 ? got : 0] = 0;
    errno = error;
    return got >= 0;
}

bool cp_task_status_read(int64_t tid, const char *label, int base, uint64_t *number) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%" PRId64 "/status", tid);
    cp_bytes status = {0};
    const char *line = cp_read_file(path, &status) == CPROF_OK ? strstr((char *)status.data, label) : NULL;
    if (line) *number = strtoull(line + strlen(label), NULL, base);
    cp_bytes_free(&status);
    return line;
}
