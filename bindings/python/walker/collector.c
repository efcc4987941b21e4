// The interpreter's own flag will not do: finalizers run Python code, and let other threads run, while it is set.
#include "collector.h"

#include "objects.h"
#include "walker.h"

#include <stdatomic.h>

static _Atomic uintptr_t collecting_state;
static cp_py_collection collection;

void cp_python_walker_note_collection(bool started) {
    collecting_state = 0;
    if (!started) return;
    PyThreadState *state = PyThreadState_Get();
    collection = (cp_py_collection){running_frame(state), (uintptr_t)__builtin_frame_address(0)};
    collecting_state = (uintptr_t)state;
}

static PyObject *note_collection(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    (void)self;
    cp_python_walker_note_collection(count && PyUnicode_Check(arguments[0]) &&
                                     PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0);
    Py_RETURN_NONE;
}

int cp_py_collector_install(void) {
    static PyMethodDef callback = {"cprof_note_collection", (PyCFunction)(void (*)(void))note_collection,
                                   METH_FASTCALL};
    collecting_state = 0;
    PyObject *gc = cp_py_import_unseen("gc");
    PyObject *callbacks = gc ? PyObject_GetAttrString(gc, "callbacks") : NULL;
    PyObject *function = callbacks ? PyCFunction_New(&callback, NULL) : NULL;
    int result = function ? PyList_Append(callbacks, function) : -1;
    Py_XDECREF(function);
    Py_XDECREF(callbacks);
    Py_XDECREF(gc);
    return result;
}

cp_py_collection cp_py_collection_of(uintptr_t state) {
    return state == collecting_state ? collection : (cp_py_collection){0};
}
