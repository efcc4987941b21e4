// The handle, and those of its calls that block.
#include "extension/session.h"

#include "extension/profile.h"
#include "extension/settings.h"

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

int read_timeout(handle_object *self, PyObject *timeout, uint32_t *ms) {
    uint64_t ns;
    if (read_time(state_of(self), "timeout", timeout, &ns) < 0) return -1;
    uint64_t rounded = CP_MAX((ns + CP_MILLISECOND - 1) / CP_MILLISECOND, 1);
    *ms = timeout == Py_None ? 0 : (uint32_t)CP_MIN(rounded, UINT32_MAX);
    return 0;
}

static PyObject *wait_for(handle_object *self, PyObject *timeout, cprof_status (*wait)(cprof_session *, uint32_t)) {
    uint32_t ms;
    if (read_timeout(self, timeout, &ms) < 0) return NULL;
    blocking_call call = {0};
    block(&call);
    cprof_status status = wait(self->session, ms);
    if (!unblock(&call)) return NULL;
    if (status == CPROF_OK) Py_RETURN_TRUE;
    if (cp_did_not_happen(status) && !cp_in_session_callback()) Py_RETURN_FALSE;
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

// ---- The object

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
    return PyUnicode_FromString(cp_session_state_name(cprof_session_state(self->session)));
}

static PyMethodDef methods[] = {
    {"configure", METHOD(handle_configure), METH_VARARGS | METH_KEYWORDS},
    {"setup", METHOD(handle_setup), METH_O},
    {"watch_stops", METHOD(handle_watch_stops), METH_O},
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

int add_sessions(PyObject *module, module_state *state) { return add_type(module, &spec, &state->types.handle); }
