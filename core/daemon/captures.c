#include "daemon/captures.h"

#include "base/error.h"
#include "platform/platform.h"
#include "profile/text.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_CAPTURES = 4096, LONGEST_LOGGED = 200 };

// It is the lowest for a pid that names no process here, as one reported over gRPC may.
static uint64_t identity_of(int64_t pid) {
    cp_process_info info;
    return ((cp_process_inspect(pid, &info) ? info.birth : 0) + 1) << 1;
}

bool cp_captures_has(const cp_captures *captures, int64_t pid) {
    uint64_t identity = cp_map_get(&captures->running, (uint64_t)pid) >> 1 << 1;
    return identity && identity == identity_of(pid);
}

void cp_captures_end(cp_captures *captures, int64_t pid) { cp_map_remove(&captures->running, (uint64_t)pid); }

static void forget_the_dead(cp_captures *captures) {
    cp_map alive = {0};
    for (size_t i = 0; i < captures->running.capacity; i++) {
        cp_map_entry entry = captures->running.entries[i];
        if (entry.value >> 1 > 1 && cp_captures_has(captures, (int64_t)entry.key))
            cp_map_put(&alive, entry.key, entry.value);
    }
    cp_map_free(&captures->running);
    captures->running = alive;
}

static const char *objection(cp_captures *captures, const cp_trace_event *event, bool recorded) {
    int64_t pid = event->pid;
    // A process has one trace at a time, so its own last one is over, even if the stop never got here.
    if (event->from_itself && cp_map_get(&captures->running, (uint64_t)pid) & 1) cp_captures_end(captures, pid);
    if (captures->refuses) return "the daemon's policy refuses method tracing";
    if (recorded || cp_captures_has(captures, pid)) return "a capture of this process is already running";
    if (captures->running.count >= MOST_CAPTURES) forget_the_dead(captures);
    if (captures->running.count >= MOST_CAPTURES ||
        !cp_map_put(&captures->running, (uint64_t)pid, identity_of(pid) | event->from_itself))
        return "too many captures are running";
    return NULL;
}

static void start(cp_captures *captures, const cp_trace_event *event, bool recorded, cp_trace_verdict *verdict,
                  cp_bytes *line) {
    const char *reason = objection(captures, event, recorded);
    verdict->allowed = !reason;
    snprintf(verdict->text, sizeof verdict->text, "%s", reason ? reason : "");
    cp_add_printable(line, event->method_name, LONGEST_LOGGED);
    cp_add_printable(line, event->method_signature, LONGEST_LOGGED);
    cp_bytes_printf(line, " with path=");
    cp_add_printable(line, event->path, LONGEST_LOGGED);
    cp_bytes_printf(line, " buffer_size=%d flags=%d interval_us=%d: %s%s", event->buffer_size, event->flags,
                    event->interval_us, reason ? "refused: " : "allowed", verdict->text);
}

static cprof_status stop(cp_captures *captures, const cp_trace_event *event, cp_trace_verdict *verdict,
                         cp_bytes *line) {
    bool running = cp_map_get(&captures->running, (uint64_t)event->pid);
    cp_captures_end(captures, event->pid);
    if (!running || !event->content.size) {
        cp_bytes_printf(line, "stop: nothing kept, as %s", running ? "the trace is empty" : "no start was allowed");
        return CPROF_OK;
    }
    cprof_status status =
        cp_trace_folder_add(captures->folder, captures->quota, event->pid, event->content, verdict->text);
    cp_bytes_printf(line, status == CPROF_OK ? "stop: kept as " : "stop: ");
    cp_add_printable(line, cp_text_of(status == CPROF_OK ? verdict->text : cprof_last_error()), PATH_MAX);
    return status;
}

cprof_status cp_captures_handle(cp_captures *captures, const cp_trace_event *event, bool recorded,
                                cp_trace_verdict *verdict) {
    *verdict = (cp_trace_verdict){0};
    if (event->detail == CP_TRACE_NO_DETAIL) return CPROF_OK;
    cp_bytes line = {0};
    cprof_status status = CPROF_OK;
    cp_bytes_printf(&line, "pid %d thread %d at %" PRId64 ": ", event->pid, event->thread_id, event->timestamp);
    if (event->detail == CP_TRACE_START)
        start(captures, event, recorded, verdict, &line);
    else
        status = stop(captures, event, verdict, &line);
    cp_bytes_add(&line, "", 1);
    if (!line.failed) captures->log((char *)line.data);
    cp_bytes_free(&line);
    return status;
}
