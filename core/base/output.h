// Writing a file so that an existing one is replaced only by a complete one.
// The bytes go to "PATH.XXXXXX.partial" until the commit. A pipe or device is written directly.
#pragma once
#include "base/bytes.h"
#include "cprof.h"

typedef struct {
    int fd;
    char *path;
    char *partial; // NULL when written directly
} cp_output;

cprof_status cp_output_open(cp_output *output, const char *path);
cprof_status cp_output_write(cp_output *output, const void *data, size_t size);
// Each of these closes the output.
cprof_status cp_output_commit(cp_output *output);
void cp_output_abandon(cp_output *output);
void cp_output_leave(cp_output *output); // the partial file stays

// From malloc. It follows links, so that writing there leaves a link as one.
char *cp_absolute_path(const char *path);
// Replaces %p by `pid`, %t by the local time and %% by %.
void cp_expand_path(const char *pattern, int pid, char *path, size_t size);

// Finds out, without changing anything, whether `path` could be written.
cprof_status cp_output_check(const char *path);
// Returns once the content is on the disk.
cprof_status cp_write_file(const char *path, cp_text content);
// Appends the whole file to `content`.
cprof_status cp_read_file(const char *path, cp_bytes *content);
