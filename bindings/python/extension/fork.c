// Python 3.12 and later warn when a process with threads forks, and they count cprof's. A warnings filter, in place for
// that one fork, hides the warning when the program has no second thread of its own.
//
// From 3.13 the warning comes after every fork handler has run, so the filter removes itself when it is consulted.
#include "extension/module.h"

#if PY_VERSION_HEX < 0x030C0000
int add_fork_filter(PyObject *module UNUSED, module_state *state UNUSED) { return 0; }
#else
#include <sys/stat.h>

// Stands where a filter has its pattern.
typedef struct {
    PyObject ob_base;
    PyObject *filters;    // the list that holds the filter, or NULL
    PyFrameObject *frame; // that forked; only compared
    int instruction;
    int own_threads;
    int program_threads; // just after the fork, when libraries have stopped their pools; 0 until counted
} matcher_object;

static void count_threads(matcher_object *self) {
    struct stat tasks; // it has two links, and one more for each thread
    if (self->program_threads) return;
    self->program_threads =
        stat("/proc/self/task", &tasks) == 0 ? (int)tasks.st_nlink - 2 - self->own_threads : INT_MAX;
}

static PyObject *remove_filter(matcher_object *self, PyObject *nothing UNUSED) {
    PyObject *filters = self->filters;
    self->filters = NULL;
    for (Py_ssize_t i = 0; filters && i < PyList_GET_SIZE(filters); i++) {
        PyObject *filter = PyList_GET_ITEM(filters, i);
        if (PyTuple_Check(filter) && PyTuple_GET_SIZE(filter) > 1 && PyTuple_GET_ITEM(filter, 1) == (PyObject *)self)
            PyList_SetSlice(filters, i, i + 1, NULL);
    }
    Py_XDECREF(filters);
    Py_RETURN_NONE;
}

// Whether the running code is one of the handlers that the fork called.
static bool is_within_fork(const matcher_object *self) {
    PyFrameObject *frame = PyEval_GetFrame();
    for (frame = frame ? PyFrame_GetBack(frame) : NULL; frame; frame = PyFrame_GetBack(frame)) {
        Py_DECREF(frame); // it is running, so it lives
        if (frame == self->frame) return PyFrame_GetLasti(frame) == self->instruction;
    }
    return false;
}

// Not every fork is followed by a warning: `subprocess` runs the handlers too.
static int remove_after_fork(void *matcher) {
    matcher_object *self = matcher;
    if (self->filters && is_within_fork(self) && Py_AddPendingCall(remove_after_fork, self) == 0) return 0;
    Py_DECREF(remove_filter(self, NULL));
    Py_DECREF(self);
    return 0;
}

static PyObject *match(matcher_object *self, PyObject *message) {
    const char *text = self->filters ? PyUnicode_AsUTF8(message) : NULL;
    PyErr_Clear();
    if (!text || !strstr(text, "is multi-threaded, use of fork")) Py_RETURN_FALSE;
    count_threads(self);
    if (self->program_threads > 1) Py_RETURN_FALSE; // removing it now would make the search skip the next filter
    Py_DECREF(remove_filter(self, NULL));
    Py_RETURN_TRUE;
}

// Without importing `warnings`: until that is imported, the interpreter uses the list in `_warnings`.
static PyObject *current_filters(void) {
    PyObject *module = loaded_module("warnings");
    if (!module) module = loaded_module("_warnings");
    if (!module) return NULL;
    PyObject *filters = PyObject_HasAttrString(module, "_get_filters")
                            ? PyObject_CallMethod(module, "_get_filters", NULL)
                            : PyObject_GetAttrString(module, "filters");
    Py_DECREF(module);
    if (filters && !PyList_Check(filters)) Py_CLEAR(filters);
    return filters;
}

static bool is_only_python_thread(void) {
    PyThreadState *thread = PyThreadState_Get();
    return PyInterpreterState_ThreadHead(PyInterpreterState_Get()) == thread && !PyThreadState_Next(thread);
}

static PyObject *before(matcher_object *self, PyObject *nothing UNUSED) {
    // With a second Python thread the warning is due, and the list of filters is not ours alone.
    if (cp_own_thread_count() > 0 && is_only_python_thread()) {
        Py_DECREF(remove_filter(self, NULL));
        self->own_threads = cp_own_thread_count();
        self->program_threads = 0;
        self->filters = current_filters();
        PyObject *filter = Py_BuildValue("sOOOi", "ignore", self, PyExc_DeprecationWarning, Py_None, 0);
        if (filter && self->filters) PyList_Insert(self->filters, 0, filter);
        Py_XDECREF(filter);
    }
    PyErr_Clear();
    Py_RETURN_NONE;
}

static PyObject *after_in_parent(matcher_object *self, PyObject *nothing UNUSED) {
    if (!self->filters) Py_RETURN_NONE;
    count_threads(self);
    self->frame = PyEval_GetFrame();
    self->instruction = self->frame ? PyFrame_GetLasti(self->frame) : 0;
    if (Py_AddPendingCall(remove_after_fork, self) == 0) Py_INCREF(self);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"match", METHOD(match), METH_O},
    {"before", METHOD(before), METH_NOARGS},
    {"after_in_parent", METHOD(after_in_parent), METH_NOARGS},
    {"after_in_child", METHOD(remove_filter), METH_NOARGS},
    {0},
};
static PyType_Slot slots[] = {{Py_tp_methods, methods}, {0}};
static PyType_Spec spec = {"cprof._ForkWarningMatcher", sizeof(matcher_object), 0, INTERNAL_TYPE, slots};

int add_fork_filter(PyObject *module UNUSED, module_state *state UNUSED) {
    PyObject *type = PyType_FromSpec(&spec);
    PyObject *self = type ? PyType_GenericAlloc((PyTypeObject *)type, 0) : NULL;
    PyObject *posix = self ? PyImport_ImportModule("posix") : NULL;
    PyObject *register_at_fork = posix ? PyObject_GetAttrString(posix, "register_at_fork") : NULL;
    PyObject *handlers = register_at_fork
                             ? Py_BuildValue("{sNsNsN}", "before", PyObject_GetAttrString(self, "before"),
                                             "after_in_parent", PyObject_GetAttrString(self, "after_in_parent"),
                                             "after_in_child", PyObject_GetAttrString(self, "after_in_child"))
                             : NULL;
    PyObject *result = handlers ? PyObject_VectorcallDict(register_at_fork, NULL, 0, handlers) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(handlers);
    Py_XDECREF(register_at_fork);
    Py_XDECREF(posix);
    Py_XDECREF(self);
    Py_XDECREF(type);
    return result ? 0 : -1;
}
#endif
