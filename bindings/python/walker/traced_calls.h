// Tells the core's trace mode of calls of Python and C functions. With the GIL.
#pragma once
#include "cpython.h"

// The token of the return is the code object.
void cp_py_trace_code(PyCodeObject *code, bool counts);
// The entry in a table of methods for a built-in function or method, and NULL for any other callable.
static inline PyMethodDef *cp_py_method_of(PyObject *callable) {
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) return ((PyMethodDescrObject *)callable)->d_method;
    bool builtin = Py_IS_TYPE(callable, &PyCFunction_Type) || Py_IS_TYPE(callable, &PyCMethod_Type);
    return builtin ? ((PyCFunctionObject *)callable)->m_ml : NULL;
}
// The token of the return is `method`.
void cp_py_trace_builtin(PyObject *callable, PyMethodDef *method);
