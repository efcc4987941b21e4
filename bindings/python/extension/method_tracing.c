// start_method_tracing and stop_method_tracing.
#include "extension/settings.h"

#include "daemon/method_tracing.h"
#include "walker/walker.h"

static int read_integer(const char *name, PyObject *value, int64_t *number) {
    if (!value) return 0;
    if (!PyIndex_Check(value)) return wrong_type(name, "an int", value);
    *number = PyNumber_AsSsize_t(value, NULL); // one that is out of range is clipped, and then refused by the core
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *start(PyObject *module, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"path", "buffer_size", "flags", "interval_us", NULL};
    PyObject *path = Py_None, *buffer_size = NULL, *flags = NULL, *interval = NULL, *bytes = NULL;
    cp_tracing_call call = {"start_method_tracing", "(path, buffer_size, flags, interval_us)"};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OOOO:start_method_tracing", names, &path, &buffer_size,
                                     &flags, &interval) ||
        read_integer("buffer_size", buffer_size, &call.buffer_size) < 0 ||
        read_integer("flags", flags, &call.flags) < 0 || read_integer("interval_us", interval, &call.interval_us) < 0 ||
        (path != Py_None && !(bytes = path_bytes("path", path))))
        return NULL;
    call.path = bytes ? PyBytes_AS_STRING(bytes) : NULL;
    cprof_status status;
    bool allowed;
    WITHOUT_GIL(status, cp_method_tracing_start(&call, &allowed));
    Py_XDECREF(bytes);
    cp_python_walker_update_tracing();
    return status == CPROF_OK ? PyBool_FromLong(allowed) : raise_status(PyModule_GetState(module), status);
}

static PyObject *stop(PyObject *module, PyObject *nothing UNUSED) {
    cprof_status status;
    char kept_at[PATH_MAX];
    WITHOUT_GIL(status, cp_method_tracing_stop(kept_at));
    cp_python_walker_update_tracing();
    if (status == CPROF_OK && *kept_at) return PyUnicode_DecodeFSDefault(kept_at);
    return none_or_raise(PyModule_GetState(module), status);
}

static PyMethodDef functions[] = {
    {"start_method_tracing", METHOD(start), METH_VARARGS | METH_KEYWORDS,
     "start_method_tracing($module, /, path=None, buffer_size=0, flags=0, interval_us=0)\n--\n\n"
     "Samples every interval_us, or for 0 records every call. False if a trace is running or the daemon refuses."},
    {"stop_method_tracing", stop, METH_NOARGS,
     "stop_method_tracing($module, /)\n--\n\n"
     "Hands the trace to the daemon, or else writes it to its path. Returns where it is, or None without a trace."},
    {0},
};

int add_method_tracing(PyObject *module, module_state *state UNUSED) {
    return PyModule_AddFunctions(module, functions);
}
