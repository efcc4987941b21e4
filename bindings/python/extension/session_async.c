// The calls of a session that return at once, and later call done(result, error) on a thread of the session.
#include "base/error.h"
#include "extension/callbacks.h"
#include "extension/profile.h"
#include "extension/session.h"
#include "extension/settings.h"

static _Thread_local bool in_stop_callback;

typedef struct {
    handle_object *handle;
    PyObject *done;
    bool gives_bool;
} request;

static request *request_new(handle_object *self, PyObject *done) {
    request *made = PyMem_Malloc(sizeof *made);
    if (!made) return PyErr_NoMemory(), NULL;
    *made = (request){(handle_object *)Py_NewRef(self), Py_NewRef(done)};
    request_began();
    return made;
}

static void request_free(request *finished) {
    Py_DECREF(finished->done);
    Py_DECREF(finished->handle);
    PyMem_Free(finished);
    request_ended();
}

// Takes the reference to `result`, which is NULL when an exception is set.
static void request_finish(request *pending, PyObject *result) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *returned = PyObject_CallFunction(pending->done, "OO", result ? result : Py_None, error ? error : Py_None);
    if (!returned) PyErr_WriteUnraisable(pending->done);
    Py_XDECREF(returned);
    Py_XDECREF(result);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    request_free(pending);
}

static PyObject *request_result(const request *pending, cprof_status status, cprof_profile *profile) {
    if (profile) return profile_new(state_of(pending->handle), profile);
    if (pending->gives_bool && (status == CPROF_OK || cp_did_not_happen(status)))
        return PyBool_FromLong(status == CPROF_OK);
    return none_or_raise(state_of(pending->handle), status);
}

static void on_profile(cprof_session *session UNUSED, cprof_status status, cprof_profile *profile, void *pending) {
    if (!callback_enter()) return cprof_profile_destroy(profile);
    request_finish(pending, request_result(pending, status, profile));
    callback_leave();
}

static void on_done(cprof_session *session, cprof_status status, void *pending) {
    on_profile(session, status, NULL, pending);
}

// A request that the core refused fails in the same way as one that it took.
static PyObject *submitted(request *pending, cprof_status status) {
    if (status != CPROF_OK) request_finish(pending, request_result(pending, status, NULL));
    Py_RETURN_NONE;
}

#define SUBMIT(pending, call)                                                                                          \
    submitted(pending,                                                                                                 \
              request_may_begin(in_stop_callback) ? (call) : cp_fail(CPROF_ERROR_STATE, "the interpreter is exiting"))

PyObject *handle_start_async(handle_object *self, PyObject *done) {
    request *pending = request_new(self, done);
    return pending ? SUBMIT(pending, cprof_session_start_async(self->session, on_done, pending)) : NULL;
}

PyObject *handle_stop_async(handle_object *self, PyObject *done) {
    request *pending = request_new(self, done);
    return pending ? SUBMIT(pending, cprof_session_stop_async(self->session, on_done, pending)) : NULL;
}

PyObject *handle_profile_async(handle_object *self, PyObject *done) {
    request *pending = request_new(self, done);
    return pending ? SUBMIT(pending, cprof_session_profile_async(self->session, on_profile, pending)) : NULL;
}

PyObject *handle_flush_async(handle_object *self, PyObject *arguments) {
    PyObject *done, *timeout;
    uint32_t ms;
    if (!PyArg_ParseTuple(arguments, "OO", &done, &timeout) || read_timeout(self, timeout, &ms) < 0) return NULL;
    request *pending = request_new(self, done);
    if (!pending) return NULL;
    pending->gives_bool = true;
    return SUBMIT(pending, cprof_session_flush_async(self->session, ms, on_done, pending));
}

PyObject *handle_save_async(handle_object *self, PyObject *arguments) {
    PyObject *done, *path, *last;
    uint64_t ns;
    if (!PyArg_ParseTuple(arguments, "OOO", &done, &path, &last) || read_time(state_of(self), "last", last, &ns) < 0)
        return NULL;
    if (last != Py_None && !ns) return PyErr_Format(PyExc_ValueError, "last must be more than 0");
    PyObject *bytes = path_bytes("path", path), *result = NULL;
    request *pending = bytes ? request_new(self, done) : NULL;
    if (pending)
        result =
            SUBMIT(pending, cprof_session_save_async(self->session, PyBytes_AS_STRING(bytes), ns, on_done, pending));
    Py_XDECREF(bytes);
    return result;
}

// The callback may come after the handle is gone, so it carries a number and no reference.
static void on_stop(cprof_session *session UNUSED, void *number) {
    if (!callback_enter()) return;
    in_stop_callback = true;
    PyObject *result = call_package("cprof._session", "run_ended", Py_BuildValue("(n)", (Py_ssize_t)number));
    in_stop_callback = false;
    if (!result) PyErr_WriteUnraisable(NULL);
    Py_XDECREF(result);
    callback_leave();
}

// Before each start, since the callback needs a thread, which a fork does not copy.
PyObject *handle_watch_stops(handle_object *self, PyObject *wanted) {
    cprof_stop_callback *callback = wanted == Py_True ? on_stop : NULL;
    return none_or_raise(state_of(self),
                         cprof_session_set_stop_callback(self->session, callback, (void *)self->number));
}
