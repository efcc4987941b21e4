// The traces that programs ask the daemon for: which may begin, and where the finished ones are kept.
#pragma once
#include "base/map.h"
#include "daemon/trace_event.h"

typedef struct {
    const char *folder; // absolute; made when the first trace comes
    uint64_t quota;
    bool refuses;
    void (*log)(const char *line); // safe for a terminal

    cp_map running; // by pid: its identity, and in the lowest bit whether it began the capture itself
} cp_captures;

// `recorded` says that a client is recording that process. A failure means that the event was not dealt with.
cprof_status cp_captures_handle(cp_captures *captures, const cp_trace_event *event, bool recorded,
                                cp_trace_verdict *verdict);
bool cp_captures_has(const cp_captures *captures, int64_t pid);
void cp_captures_end(cp_captures *captures, int64_t pid);

// trace_folder.c
cprof_status cp_trace_folder_create(const char *folder);
// Keeps the trace under a name of our own, and deletes the oldest ones that exceed the quota.
cprof_status cp_trace_folder_add(const char *folder, uint64_t quota, int64_t pid, cp_text trace, char path[PATH_MAX]);
