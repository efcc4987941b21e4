// The core's failures as exceptions.
#include "extension/module.h"

static int add_error(PyObject *module, const char *name, const char *doc, PyObject *base, PyObject *builtin,
                     PyObject **error) {
    PyObject *bases = PyTuple_Pack(builtin ? 2 : 1, base, builtin);
    *error = bases ? PyErr_NewExceptionWithDoc(name, doc, bases, NULL) : NULL;
    Py_XDECREF(bases);
    return *error ? PyModule_AddType(module, (PyTypeObject *)*error) : -1;
}

int add_errors(PyObject *module, module_state *state) {
    if (add_error(module, "cprof.Error", "The base of cprof's errors.", PyExc_Exception, NULL, &state->errors.base) < 0)
        return -1;
    PyObject *base = state->errors.base;
    if (add_error(module, "cprof.OptionError", "An option is unknown or has a wrong value.", base, PyExc_ValueError,
                  &state->errors.argument) < 0 ||
        add_error(module, "cprof.StateError", "The call is not possible now.", base, PyExc_RuntimeError,
                  &state->errors.state) < 0 ||
        add_error(module, "cprof.FileError", "The system refused a file or socket.", base, PyExc_OSError,
                  &state->errors.file) < 0)
        return -1;
    return add_error(module, "cprof.FormatError", "The bytes are not a profile or a configuration.", base,
                     PyExc_ValueError, &state->errors.format);
}

PyObject *raise_status(module_state *state, cprof_status status) {
    PyObject *type = status == CPROF_ERROR_ARGUMENT ? state->errors.argument
                     : status == CPROF_ERROR_STATE  ? state->errors.state
                     : status == CPROF_ERROR_IO     ? state->errors.file
                     : status == CPROF_ERROR_FORMAT ? state->errors.format
                     : status == CPROF_ERROR_MEMORY ? PyExc_MemoryError
                                                    : state->errors.base;
    return PyErr_Format(type, "%s", cprof_last_error());
}

PyObject *none_or_raise(module_state *state, cprof_status status) {
    return status == CPROF_OK ? Py_NewRef(Py_None) : raise_status(state, status);
}

int wrong_type(const char *name, const char *expected, PyObject *value) {
    PyErr_Format(PyExc_TypeError, "%s must be %s, not %.100s", name, expected, Py_TYPE(value)->tp_name);
    return -1;
}
