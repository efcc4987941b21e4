#include "trace_hooks.h"

#include "session/binding.h"
#include "trace/trace.h"
#include "traced_calls.h"
#include "walker.h"

#if HAS_MONITORING
// sys.monitoring serves all threads, and several tools at once.

typedef struct {
    PyObject head;
    vectorcallfunc call; // which the interpreter calls directly, unlike a built-in function's
} callback;

// A program can get hold of a callback, and call it with anything.
#define CALLBACK(name, least)                                                                                          \
    static inline void name##_with(PyObject *const *arguments);                                                        \
    static PyObject *name(PyObject *self, PyObject *const *arguments, size_t count, PyObject *names) {                 \
        (void)self, (void)names;                                                                                       \
        if (PyVectorcall_NARGS(count) >= (least) && PyCode_Check(arguments[0])) name##_with(arguments);                \
        Py_RETURN_NONE;                                                                                                \
    }                                                                                                                  \
    static inline void name##_with(PyObject *const *arguments)

// The arguments are the code, an offset, and for a call the callable.
CALLBACK(on_start, 1) {
    if (!cp_tracing()) cp_python_walker_update_tracing();
    cp_py_trace_code((PyCodeObject *)arguments[0], true);
}

CALLBACK(on_resume, 1) { cp_py_trace_code((PyCodeObject *)arguments[0], false); }

CALLBACK(on_return, 1) { cp_trace_return((uintptr_t)arguments[0]); }

CALLBACK(on_call, 3) {
    PyMethodDef *method = cp_py_method_of(arguments[2]);
    if (method) cp_py_trace_builtin(arguments[2], method);
}

CALLBACK(on_c_return, 3) {
    PyMethodDef *method = cp_py_method_of(arguments[2]);
    if (method) cp_trace_return((uintptr_t)method);
}

static PyTypeObject callback_type = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "cprof.TraceCallback",
                                     .tp_basicsize = sizeof(callback), .tp_vectorcall_offset = offsetof(callback, call),
                                     .tp_call = PyVectorcall_Call,
                                     .tp_flags = Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION};

static const struct {
    const char *name;
    vectorcallfunc call;
} events[] = {{"PY_START", on_start},   {"PY_RESUME", on_resume},  {"PY_THROW", on_resume},
              {"PY_RETURN", on_return}, {"PY_YIELD", on_return},   {"PY_UNWIND", on_return},
              {"CALL", on_call},        {"C_RETURN", on_c_return}, {"C_RAISE", on_c_return}};

static int tool = -1;

static int done(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : -1;
}

// Returns the event's bit, or -1.
static long register_callback(PyObject *monitoring, size_t index, bool on) {
    PyObject *all = PyObject_GetAttrString(monitoring, "events");
    PyObject *event = all ? PyObject_GetAttrString(all, events[index].name) : NULL;
    PyObject *function = !event ? NULL : on ? PyType_GenericAlloc(&callback_type, 0) : Py_None;
    if (function && on) ((callback *)function)->call = events[index].call;
    long bit = function && done(PyObject_CallMethod(monitoring, "register_callback", "iON", tool, event, function)) == 0
                   ? PyLong_AsLong(event)
                   : -1;
    Py_XDECREF(event);
    Py_XDECREF(all);
    return bit;
}

static PyObject *find_monitoring(void) {
    PyObject *monitoring = PySys_GetObject("monitoring");
    if (!monitoring) PyErr_SetString(PyExc_RuntimeError, "sys.monitoring is gone");
    return monitoring;
}

int cp_py_trace_hooks_set(void) {
    PyObject *monitoring = find_monitoring();
    if (!monitoring || PyType_Ready(&callback_type) < 0) return -1;
    // These two are reserved for no other kind of tool.
    for (tool = 4; done(PyObject_CallMethod(monitoring, "use_tool_id", "is", tool, "cprof")) < 0; tool--) {
        if (tool == 3) return tool = -1;
        PyErr_Clear();
    }
    long wanted = 0;
    for (size_t i = 0; wanted != -1 && i < CP_COUNT(events); i++) wanted |= register_callback(monitoring, i, true);
    return wanted == -1 ? -1 : done(PyObject_CallMethod(monitoring, "set_events", "il", tool, wanted));
}

int cp_py_trace_hooks_remove(void) {
    if (tool < 0) return 0;
    PyObject *monitoring = find_monitoring();
    if (!monitoring || done(PyObject_CallMethod(monitoring, "set_events", "ii", tool, 0)) < 0) return -1;
    for (size_t i = 0; i < CP_COUNT(events); i++)
        if (register_callback(monitoring, i, false) < 0) return -1;
    return done(PyObject_CallMethod(monitoring, "free_tool_id", "i", tool));
}

#else
// Each thread has one profile function. A new thread's state is made by the thread that starts it, which then gets
// here, and sets the function, before the new one can have the GIL.

static uint64_t states_seen;

static int on_event(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument);

static int set_on_all_threads(bool on) {
    PyInterpreterState *interpreter = PyInterpreterState_Main();
    uint64_t seen = states_seen;
    states_seen = on ? states_made(interpreter) : 0;
    for (PyThreadState *state = PyInterpreterState_ThreadHead(interpreter); state; state = state->next) {
        if (on && state->id <= seen) break; // the newest come first
        if (on && state->c_profilefunc)
            cp_report_problem("a thread already had a profile function, such as cProfile's, and this Python has only "
                              "one, so its calls were not traced");
        else if (on || state->c_profilefunc == on_event)
            set_profile_function(state, on ? on_event : NULL);
    }
    return 0;
}

static int on_event(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument) {
    (void)unused;
    PyMethodDef *method;
    if (!cp_tracing()) {
        cp_python_walker_update_tracing();
    } else if (event == PyTrace_CALL) {
        cp_py_trace_code(code_of(frame), is_starting(frame));
    } else if (event == PyTrace_RETURN) {
        cp_trace_return((uintptr_t)code_of(frame));
    } else if ((method = cp_py_method_of(argument))) {
        if (event == PyTrace_C_CALL)
            cp_py_trace_builtin(argument, method);
        else
            cp_trace_return((uintptr_t)method);
        if (states_made(_PyRuntime.interpreters.main) != states_seen) set_on_all_threads(true);
    }
    return 0;
}

int cp_py_trace_hooks_set(void) { return set_on_all_threads(true); }
int cp_py_trace_hooks_remove(void) { return set_on_all_threads(false); }

#endif
