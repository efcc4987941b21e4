// The extension module cprof._cprof.
#include <Python.h>

#include "session/binding.h"

int cp_python_walker_install(void) __attribute__((weak));
#pragma weak cp_join_from_environment

static int module_exec(PyObject *module) {
    if (cp_python_walker_install && cp_python_walker_install() < 0) return -1;
    if (cp_join_from_environment) cp_join_from_environment();
    return PyModule_AddStringConstant(module, "__version__", CPROF_VERSION);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, module_exec},
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cprof._cprof", .m_slots = slots};

PyMODINIT_FUNC PyInit__cprof(void) { return PyModuleDef_Init(&definition); }
