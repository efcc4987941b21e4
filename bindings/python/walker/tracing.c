#include "trace_hooks.h"

#include "tracing.h"

#include "session/binding.h"
#include "trace/trace.h"
#include "walker.h"

#include <pthread.h>
#include <sched.h>

static atomic_bool hooked, updating, closed;
static atomic_int posting;

void cp_python_walker_update_tracing(void) {
    while (hooked != cp_tracing() && !is_finalizing() && !atomic_exchange(&updating, true)) {
        hooked = !hooked;
        if ((hooked ? cp_py_trace_hooks_set() : cp_py_trace_hooks_remove()) < 0) {
            PyErr_Clear();
            if (hooked)
                cp_report_problem("Python's calls were not traced, for sys.monitoring has no free tool id, or refused");
        }
        updating = false;
    }
}

static int update(void *unused) {
    (void)unused;
    if (PyInterpreterState_Get() == PyInterpreterState_Main()) cp_python_walker_update_tracing();
    return 0;
}

// For a session that another process or language starts. The main thread takes the call when it next runs Python code.
static void post_update(void) {
    posting++;
    if (!closed && !is_finalizing() && hooked != cp_tracing()) Py_AddPendingCall(update, NULL);
    posting--;
}

static void after_fork_in_child(void) {
    posting = 0;
    updating = false;
}

void cp_py_tracing_install(void) {
    static bool before;
    if (!before) pthread_atfork(NULL, NULL, after_fork_in_child);
    before = true;
    hooked = closed = false;
    cp_trace_watch(post_update);
    post_update();
}

void cp_py_tracing_close(void) {
    closed = true;
    while (posting) sched_yield();
}
