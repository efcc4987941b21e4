// The handle on a core session, on which cprof.Session is built.
#pragma once
#include "extension/module.h"

typedef struct {
    PyObject ob_base;
    cprof_session *session;
    Py_ssize_t number; // by which the package knows the session
} handle_object;

// None gives 0, which the core reads as its flush_timeout.
int read_timeout(handle_object *self, PyObject *timeout, uint32_t *ms);

// The methods of session_async.c.
PyObject *handle_start_async(handle_object *self, PyObject *done);
PyObject *handle_stop_async(handle_object *self, PyObject *done);
PyObject *handle_profile_async(handle_object *self, PyObject *done);
PyObject *handle_flush_async(handle_object *self, PyObject *arguments);
PyObject *handle_save_async(handle_object *self, PyObject *arguments);
PyObject *handle_watch_stops(handle_object *self, PyObject *wanted);
