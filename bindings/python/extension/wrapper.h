// A callable that stands in for a function. It adds no frame to tracebacks and no event for other profilers, binds as a
// method, and passes attributes through, so that `inspect` and `pickle` see the function.
#pragma once
#include "extension/module.h"

typedef struct {
    PyObject ob_base;
    vectorcallfunc call; // gets the wrapper itself
    PyObject *function, *context;
    PyObject *weak_references;
} wrapper_object;

PyObject *wrapper_new(module_state *state, PyObject *function, vectorcallfunc call, PyObject *context);
