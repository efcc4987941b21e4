// An extension that calls back into Python and burns CPU, to be built without frame pointers.
#include <Python.h>

#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) void burn(double seconds) {
    for (double end = now() + seconds; now() < end;)
        for (volatile int i = 0; i < 20000; i++) continue;
}

static PyObject *hold(PyObject *module, PyObject *seconds) {
    burn(PyFloat_AsDouble(seconds));
    return Py_NewRef(module);
}

static PyObject *release(PyObject *module, PyObject *seconds) {
    double duration = PyFloat_AsDouble(seconds);
    PyThreadState *state = PyEval_SaveThread();
    burn(duration);
    PyEval_RestoreThread(state);
    return Py_NewRef(module);
}

__attribute__((noinline)) PyObject *relay(PyObject *function) {
    PyObject *result = PyObject_CallNoArgs(function);
    Py_XDECREF(result);
    return result ? function : NULL;
}

static PyObject *call(PyObject *module, PyObject *function) { return relay(function) ? Py_NewRef(module) : NULL; }

static PyMethodDef methods[] = {{"hold", hold, METH_O}, {"release", release, METH_O}, {"call", call, METH_O}, {0}};
static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "layers", .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit_layers(void) { return PyModuleDef_Init(&definition); }
