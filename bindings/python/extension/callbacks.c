#include "extension/callbacks.h"

#include <pthread.h>

// For the whole process, since the core's threads outlive the module.
static atomic_bool allowed;
static atomic_int under_way;

bool callbacks_allowed(void) { return allowed; }

bool callback_enter(PyGILState_STATE *gil) {
    under_way++;
    if (!allowed) {
        under_way--;
        return false;
    }
    *gil = PyGILState_Ensure();
    return true;
}

void callback_leave(PyGILState_STATE gil) {
    PyGILState_Release(gil);
    under_way--;
}

static void forget_callbacks(void) { under_way = 0; }

// For atexit. Like the wait for a thread that is no daemon, this one ends early only on a signal.
static PyObject *end_callbacks(PyObject *module UNUSED, PyObject *nothing UNUSED) {
    allowed = false;
    while (under_way > 0) {
        PyThreadState *saved = PyEval_SaveThread();
        usleep(1000);
        PyEval_RestoreThread(saved);
        if (PyErr_CheckSignals() < 0) return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *in_callback(PyObject *module UNUSED, PyObject *nothing UNUSED) {
    return PyBool_FromLong(cp_in_session_callback());
}

static PyMethodDef functions[] = {
    {"end_callbacks", end_callbacks, METH_NOARGS},
    {"in_callback", in_callback, METH_NOARGS},
    {0},
};

int add_callbacks(PyObject *module, module_state *state UNUSED) {
    allowed = true;
    pthread_atfork(NULL, NULL, forget_callbacks);
    return PyModule_AddFunctions(module, functions);
}
