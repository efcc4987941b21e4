// A frame evaluator for 3.11 that runs a copy of each frame on the heap, as torch.compile has done.
#include <Python.h>

#if PY_MINOR_VERSION == 11
#include <internal/pycore_frame.h>

static PyObject *inliner; // the code of a function that runs without the evaluator, so its calls do not go through C

static PyObject *evaluate(PyThreadState *state, _PyInterpreterFrame *frame, int throwing) {
    const PyCodeObject *code = frame->f_code;
    if (code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR) || !(code->co_flags & CO_OPTIMIZED))
        return _PyEval_EvalFrameDefault(state, frame, throwing);
    size_t size = sizeof *frame + sizeof(PyObject *) * (code->co_nlocalsplus + code->co_stacksize - 1);
    _PyInterpreterFrame *copy = malloc(size);
    if (!copy) return PyErr_NoMemory();
    memcpy(copy, frame, size);
    bool inlining = (PyObject *)code == inliner;
    if (inlining) _PyInterpreterState_SetEvalFrameFunc(state->interp, _PyEval_EvalFrameDefault);
    PyObject *result = _PyEval_EvalFrameDefault(state, copy, throwing);
    if (inlining) _PyInterpreterState_SetEvalFrameFunc(state->interp, evaluate);
    memcpy(frame, copy, size); // for the caller to clear
    if (frame->frame_obj) frame->frame_obj->f_frame = frame;
    free(copy);
    return result;
}

void install(PyObject *code) {
    inliner = Py_NewRef(code);
    _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(), evaluate);
}
#endif
