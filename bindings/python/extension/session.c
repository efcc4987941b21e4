// The handle on a core session, on which cprof.Session is built, and what it needs to know of the process.
#include "base/error.h"
#include "extension/callbacks.h"
#include "extension/profile.h"
#include "extension/settings.h"

typedef struct {
    PyObject ob_base;
    cprof_session *session;
    Py_ssize_t number; // by which the package knows the session
} handle_object;

// ---- Blocking calls: they give up the GIL, and take it back now and then for signal handlers

typedef struct {
    PyThreadState *thread;
    PyObject *callback; // for progress or pieces
    bool raised;
} blocking_call;

static bool interrupted(void *context) {
    blocking_call *call = context;
    if (call->raised) return true;
    PyEval_RestoreThread(call->thread);
    call->raised = PyErr_CheckSignals() < 0;
    call->thread = PyEval_SaveThread();
    cp_set_wait_check(interrupted, call); // a handler may have made a blocking call of its own
    return call->raised;
}

static void block(blocking_call *call) {
    cp_set_wait_check(interrupted, call);
    call->thread = PyEval_SaveThread();
}

// False when a signal handler or a callback raised.
static bool unblock(blocking_call *call) {
    cp_set_wait_check(NULL, NULL);
    PyEval_RestoreThread(call->thread);
    return !call->raised;
}

static PyObject *run(handle_object *self, cprof_status (*operation)(cprof_session *)) {
    blocking_call call = {0};
    block(&call);
    cprof_status status = operation(self->session);
    return unblock(&call) ? none_or_raise(state_of(self), status) : NULL;
}

#define BLOCKING_METHOD(name)                                                                                          \
    static PyObject *handle_##name(handle_object *self, PyObject *nothing UNUSED) {                                    \
        return run(self, cprof_session_##name);                                                                        \
    }
BLOCKING_METHOD(start)
BLOCKING_METHOD(ensure_started)
BLOCKING_METHOD(stop)
BLOCKING_METHOD(pause)
BLOCKING_METHOD(resume)
BLOCKING_METHOD(pause_sampling)
BLOCKING_METHOD(resume_sampling)
BLOCKING_METHOD(clear_pages)

// None gives 0, which the core reads as its flush_timeout.
static int read_timeout(handle_object *self, PyObject *timeout, uint32_t *ms) {
    uint64_t ns;
    if (read_time(state_of(self), "timeout", timeout, &ns) < 0) return -1;
    uint64_t rounded = CP_MAX((ns + CP_MILLISECOND - 1) / CP_MILLISECOND, 1);
    *ms = timeout == Py_None ? 0 : (uint32_t)CP_MIN(rounded, UINT32_MAX);
    return 0;
}

// Late, or asked of a session that is not recording.
static bool did_not_happen(cprof_status status) { return status == CPROF_ERROR_TIMEOUT || status == CPROF_ERROR_STATE; }

static PyObject *wait_for(handle_object *self, PyObject *timeout, cprof_status (*wait)(cprof_session *, uint32_t)) {
    uint32_t ms;
    if (read_timeout(self, timeout, &ms) < 0) return NULL;
    blocking_call call = {0};
    block(&call);
    cprof_status status = wait(self->session, ms);
    if (!unblock(&call)) return NULL;
    if (status == CPROF_OK) Py_RETURN_TRUE;
    if (did_not_happen(status) && !cp_in_session_callback()) Py_RETURN_FALSE;
    return raise_status(state_of(self), status);
}

static PyObject *handle_flush(handle_object *self, PyObject *timeout) {
    return wait_for(self, timeout, cprof_session_flush);
}

static PyObject *handle_wait_for_sample(handle_object *self, PyObject *timeout) {
    return wait_for(self, timeout, cprof_session_wait_for_sample);
}

static void on_progress(double fraction, const char *step, void *context) {
    blocking_call *call = context;
    if (call->raised) return;
    PyEval_RestoreThread(call->thread);
    PyObject *result = PyObject_CallFunction(call->callback, "dN", fraction, text_object(cp_text_of(step)));
    call->raised = !result;
    Py_XDECREF(result);
    block(call);
}

static PyObject *handle_profile(handle_object *self, PyObject *progress) {
    if (progress != Py_None && !PyCallable_Check(progress)) return wrong_type("progress", "callable", progress), NULL;
    blocking_call call = {.callback = progress};
    cprof_profile *profile = NULL;
    block(&call);
    cprof_status status =
        cprof_session_profile(self->session, progress == Py_None ? NULL : on_progress, &call, &profile);
    bool finished = unblock(&call);
    if (status != CPROF_OK) return finished ? raise_status(state_of(self), status) : NULL;
    if (finished) return profile_new(state_of(self), profile);
    cprof_profile_destroy(profile);
    return NULL;
}

static void on_piece(const void *data, size_t size, bool has_more UNUSED, void *context) {
    blocking_call *call = context;
    if (call->raised || !size) return;
    PyEval_RestoreThread(call->thread);
    PyObject *result = PyObject_CallFunction(call->callback, "y#", data, (Py_ssize_t)size);
    call->raised = !result;
    Py_XDECREF(result);
    block(call);
}

static PyObject *handle_read(handle_object *self, PyObject *take_piece) {
    blocking_call call = {.callback = take_piece};
    block(&call);
    cprof_status status = cprof_session_read(self->session, on_piece, &call);
    return unblock(&call) ? none_or_raise(state_of(self), status) : NULL;
}

static PyObject *handle_next_chunk_update(handle_object *self, PyObject *timeout) {
    uint32_t ms;
    if (read_timeout(self, timeout, &ms) < 0) return NULL;
    blocking_call call = {0};
    cprof_chunk_update update;
    block(&call);
    cprof_status status = cprof_session_next_chunk_update(self->session, ms, &update);
    if (!unblock(&call)) return NULL;
    if (status == CPROF_ERROR_TIMEOUT) Py_RETURN_NONE;
    if (status != CPROF_OK) return raise_status(state_of(self), status);
    return call_package("cprof._chunks", "ChunkUpdate",
                        Py_BuildValue("KKKKKN", update.unreleased_bytes, update.released_bytes, update.released_chunks,
                                      update.oldest_done, update.newest_done, PyBool_FromLong(update.final)));
}

static PyObject *handle_destroy_chunks(handle_object *self, PyObject *at_or_before) {
    if (!PyLong_Check(at_or_before)) return wrong_type("at_or_before", "an int", at_or_before), NULL;
    uint64_t time = PyLong_AsUnsignedLongLong(at_or_before);
    if (PyErr_Occurred()) return PyErr_Format(PyExc_ValueError, "at_or_before must be from 0 to 2**64 - 1");
    blocking_call call = {0};
    block(&call);
    cprof_status status = cprof_session_destroy_chunks(self->session, time);
    return unblock(&call) ? none_or_raise(state_of(self), status) : NULL;
}

// ---- Calls that return at once, and later call done(result, error) on a thread of the session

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
    if (pending->gives_bool && (status == CPROF_OK || did_not_happen(status)))
        return PyBool_FromLong(status == CPROF_OK);
    return none_or_raise(state_of(pending->handle), status);
}

static void on_profile(cprof_session *session UNUSED, cprof_status status, cprof_profile *profile, void *pending) {
    PyGILState_STATE gil;
    if (!callback_enter(&gil)) return cprof_profile_destroy(profile);
    request_finish(pending, request_result(pending, status, profile));
    callback_leave(gil);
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

static PyObject *handle_start_async(handle_object *self, PyObject *done) {
    request *pending = request_new(self, done);
    return pending ? SUBMIT(pending, cprof_session_start_async(self->session, on_done, pending)) : NULL;
}

static PyObject *handle_stop_async(handle_object *self, PyObject *done) {
    request *pending = request_new(self, done);
    return pending ? SUBMIT(pending, cprof_session_stop_async(self->session, on_done, pending)) : NULL;
}

static PyObject *handle_profile_async(handle_object *self, PyObject *done) {
    request *pending = request_new(self, done);
    return pending ? SUBMIT(pending, cprof_session_profile_async(self->session, on_profile, pending)) : NULL;
}

static PyObject *handle_flush_async(handle_object *self, PyObject *arguments) {
    PyObject *done, *timeout;
    uint32_t ms;
    if (!PyArg_ParseTuple(arguments, "OO", &done, &timeout) || read_timeout(self, timeout, &ms) < 0) return NULL;
    request *pending = request_new(self, done);
    if (!pending) return NULL;
    pending->gives_bool = true;
    return SUBMIT(pending, cprof_session_flush_async(self->session, ms, on_done, pending));
}

static PyObject *handle_save_async(handle_object *self, PyObject *arguments) {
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

// ---- The object

// The callback may come after the handle is gone, so it carries a number and no reference.
static void on_stop(cprof_session *session UNUSED, void *number) {
    PyGILState_STATE gil;
    if (!callback_enter(&gil)) return;
    in_stop_callback = true;
    PyObject *result = call_package("cprof._session", "run_ended", Py_BuildValue("(n)", (Py_ssize_t)number));
    in_stop_callback = false;
    if (!result) PyErr_WriteUnraisable(NULL);
    Py_XDECREF(result);
    callback_leave(gil);
}

// Before each start, since the callback needs a thread, which a fork does not copy.
static PyObject *handle_watch_stops(handle_object *self, PyObject *nothing UNUSED) {
    return none_or_raise(state_of(self), cprof_session_set_stop_callback(self->session, on_stop, (void *)self->number));
}

static PyObject *handle_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords UNUSED) {
    PyObject *backend_name;
    Py_ssize_t number;
    if (!PyArg_ParseTuple(arguments, "On", &backend_name, &number)) return NULL;
    if (!PyUnicode_Check(backend_name)) return wrong_type("backend", "a str", backend_name), NULL;
    const char *name = PyUnicode_AsUTF8(backend_name);
    handle_object *self = name ? (handle_object *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) return NULL;
    int backend;
    cprof_status status = cp_parse_choice("backend", name, "in_process|system", &backend);
    if (status == CPROF_OK) {
        self->session = cprof_session_create(backend);
        self->number = number;
        status = self->session ? CPROF_OK : CPROF_ERROR_MEMORY;
    }
    if (status == CPROF_OK) return (PyObject *)self;
    raise_status(state_of(self), status);
    Py_DECREF(self);
    return NULL;
}

static void handle_dealloc(handle_object *self) {
    PyThreadState *saved = PyEval_SaveThread();
    cprof_session_destroy(self->session);
    PyEval_RestoreThread(saved);
    free_object(self);
}

static PyObject *handle_configure(handle_object *self, PyObject *arguments UNUSED, PyObject *keywords) {
    settings options;
    PyObject *result = NULL;
    if (settings_read(&options, keywords) == 0) {
        cprof_status status;
        WITHOUT_GIL(status, cp_session_set(self->session, options.list.items, options.list.count));
        result = none_or_raise(state_of(self), status);
    }
    settings_free(&options);
    return result;
}

static PyObject *handle_setup(handle_object *self, PyObject *config) {
    Py_buffer bytes;
    if (PyObject_GetBuffer(config, &bytes, PyBUF_SIMPLE) < 0) return wrong_type("config", "bytes", config), NULL;
    cprof_status status;
    WITHOUT_GIL(status, cprof_session_setup(self->session, bytes.buf, (size_t)bytes.len));
    PyBuffer_Release(&bytes);
    return none_or_raise(state_of(self), status);
}

static PyObject *handle_state(handle_object *self, PyObject *nothing UNUSED) {
    static const char *const names[] = {"stopped", "running", "paused"};
    return PyUnicode_FromString(names[cprof_session_state(self->session)]);
}

static PyMethodDef methods[] = {
    {"configure", METHOD(handle_configure), METH_VARARGS | METH_KEYWORDS},
    {"setup", METHOD(handle_setup), METH_O},
    {"watch_stops", METHOD(handle_watch_stops), METH_NOARGS},
    {"state", METHOD(handle_state), METH_NOARGS},
    {"start", METHOD(handle_start), METH_NOARGS},
    {"ensure_started", METHOD(handle_ensure_started), METH_NOARGS},
    {"stop", METHOD(handle_stop), METH_NOARGS},
    {"pause", METHOD(handle_pause), METH_NOARGS},
    {"resume", METHOD(handle_resume), METH_NOARGS},
    {"pause_sampling", METHOD(handle_pause_sampling), METH_NOARGS},
    {"resume_sampling", METHOD(handle_resume_sampling), METH_NOARGS},
    {"clear_pages", METHOD(handle_clear_pages), METH_NOARGS},
    {"flush", METHOD(handle_flush), METH_O},
    {"wait_for_sample", METHOD(handle_wait_for_sample), METH_O},
    {"profile", METHOD(handle_profile), METH_O},
    {"read", METHOD(handle_read), METH_O},
    {"next_chunk_update", METHOD(handle_next_chunk_update), METH_O},
    {"destroy_chunks", METHOD(handle_destroy_chunks), METH_O},
    {"start_async", METHOD(handle_start_async), METH_O},
    {"stop_async", METHOD(handle_stop_async), METH_O},
    {"profile_async", METHOD(handle_profile_async), METH_O},
    {"flush_async", METHOD(handle_flush_async), METH_VARARGS},
    {"save_async", METHOD(handle_save_async), METH_VARARGS},
    {0},
};
static PyType_Slot slots[] = {{Py_tp_new, handle_new}, {Py_tp_dealloc, handle_dealloc}, {Py_tp_methods, methods}, {0}};
static PyType_Spec spec = {"cprof._cprof.Handle", sizeof(handle_object), 0, FINAL_TYPE, slots};

// ---- The process

static PyObject *environment(PyObject *module UNUSED, PyObject *nothing UNUSED) {
    PyObject *pairs = PyList_New(0);
    for (const char *const *name = cp_environment_names; pairs && *name; name++) {
        PyObject *pair = Py_BuildValue("yy", *name, getenv(*name));
        if (!pair || PyList_Append(pairs, pair) < 0) Py_CLEAR(pairs);
        Py_XDECREF(pair);
    }
    return pairs;
}

static PyObject *parse_time(PyObject *module, PyObject *arguments) {
    const char *name;
    PyObject *value;
    uint64_t ns;
    if (!PyArg_ParseTuple(arguments, "sO", &name, &value) || read_time(PyModule_GetState(module), name, value, &ns) < 0)
        return NULL;
    return PyLong_FromUnsignedLongLong(ns);
}

// -1 with no error for a Thread that is not running, whose id may be another's by now.
static long long native_id(PyObject *thread) {
    if (thread == Py_None) return 0;
    if (PyLong_Check(thread)) {
        int overflow;
        long long id = PyLong_AsLongLongAndOverflow(thread, &overflow);
        return id > 0 ? id : -1;
    }
    if (!PyObject_HasAttrString(thread, "native_id")) return wrong_type("thread", "a Thread or its native id", thread);
    PyObject *alive = PyObject_CallMethod(thread, "is_alive", NULL);
    PyObject *number = alive == Py_True ? PyObject_GetAttrString(thread, "native_id") : NULL;
    long long id = number && number != Py_None ? PyLong_AsLongLong(number) : -1;
    Py_XDECREF(number);
    Py_XDECREF(alive);
    return id;
}

static PyObject *thread_cpu_time_ns(PyObject *module UNUSED, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"thread", NULL};
    PyObject *thread = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:thread_cpu_time_ns", names, &thread)) return NULL;
    long long id = native_id(thread);
    uint64_t ns;
    if (id >= 0 && cprof_thread_cpu_time_ns(id, &ns) == CPROF_OK) return PyLong_FromUnsignedLongLong(ns);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"environment", environment, METH_NOARGS},
    {"parse_time", parse_time, METH_VARARGS},
    {"thread_cpu_time_ns", METHOD(thread_cpu_time_ns), METH_VARARGS | METH_KEYWORDS,
     "thread_cpu_time_ns($module, /, thread=None)\n--\n\n"
     "CPU time since a thread began, or None if it is not running. Takes a Thread or its native id."},
    {0},
};

int add_sessions(PyObject *module, module_state *state) {
    return add_type(module, &spec, &state->types.handle) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
