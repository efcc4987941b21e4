// Decides which thread states make up a thread's stack, and whether they may be read.
#include "cpython.h"

#include "walker.h"

#include "c_functions.h"
#include "code.h"
#include "frames.h"
#include "notes.h"
#include "objects.h"
#include "pages.h"
#include "qualified_names.h"
#include "states.h"
#include "thread_names.h"
#include "thread_slot.h"
#include "tracing.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/auxv.h>

static bool installed; // in this runtime
// The thread that is about to finalize the runtime. It will free the states of all others, even as they run C code.
static _Atomic uintptr_t closer;

static uintptr_t handle_of(const cp_walk *walk) {
    return walk->own_thread ? (uintptr_t)pthread_self() : walk->thread->handle;
}

static uintptr_t interpreter_of(cp_memory *memory, uintptr_t state) {
    uintptr_t interpreter;
    return cp_read_fresh(memory, state + offsetof(PyThreadState, interp), &interpreter, sizeof interpreter)
               ? interpreter
               : 0;
}

static bool may_read(const cp_walk *walk, uintptr_t handle, uintptr_t state) {
    if (!closer && !is_finalizing()) return true;
    if (handle == (closer ? closer : RUNTIME(main_thread))) return true;
    if (is_finalizing()) return false;
    return !walk->own_thread || (interpreter_of(walk->memory, state) && is_attached(walk->memory, state));
}

typedef bool state_test(const cp_walk *walk, uintptr_t state, uintptr_t own);

static uintptr_t search_states(const cp_walk *walk, bool of_main, state_test *test, uintptr_t own) {
    if (walk->own_thread) return 0; // it reads in place
    for (cp_py_states each = cp_py_states_of(of_main); cp_py_next_state(walk->memory, &each);)
        if (test(walk, each.state, own)) return each.state;
    return 0;
}

#if ONE_CURRENT_STATE
// Whether that state runs on this thread, further down its C stack than the thread's own.
static bool runs_within(const cp_walk *walk, uintptr_t state, uintptr_t own) {
    if (!state || state == own || !interpreter_of(walk->memory, state)) return false;
    uintptr_t cframe = POINTER(walk->memory, state, PyThreadState, cframe);
    uintptr_t sp = walk->registers ? walk->registers->values[CP_REGISTER_SP] : 0;
    return cframe >= (sp ? sp : walk->thread->stack_low) &&
           cframe < CP_MIN(POINTER(walk->memory, own, PyThreadState, cframe), walk->thread->stack_high);
}

static void find_nested_states(cp_walk *walk, uintptr_t *inner, uintptr_t *outer) {
    uintptr_t own = *inner, *last = &walk->notes[NOTE_OTHER_STATE], found = current_state();
    if (!runs_within(walk, found, own))
        found = runs_within(walk, *last, own) ? *last : search_states(walk, false, runs_within, own);
    if (found) *inner = *last = found, *outer = own;
}
#else
static bool is_main_state(const cp_walk *walk, uintptr_t state, uintptr_t handle) {
    return state && interpreter_of(walk->memory, state) == (uintptr_t)RUNTIME(interpreters.main) &&
           FIELD(walk->memory, state, PyThreadState, thread_id) == handle && !is_visiting(walk->memory, state);
}

static void find_nested_states(cp_walk *walk, uintptr_t *inner, uintptr_t *outer) {
    uintptr_t *last = &walk->notes[NOTE_OTHER_STATE], handle = handle_of(walk);
    if (FIELD(walk->memory, *inner, PyThreadState, interp) == RUNTIME(interpreters.main)) return;
    *outer = *last = is_main_state(walk, *last, handle) ? *last : search_states(walk, true, is_main_state, handle);
}
#endif

static cp_gil_state gil_state(const cp_walk *walk, uintptr_t state, uintptr_t interpreter) {
    if (holds_gil(walk->memory, state)) return CP_GIL_HOLDING;
    bool waiting =
        walk->waits_on && walk->waits_on - gil_of(walk->memory, interpreter) < sizeof(struct _gil_runtime_state);
    return waiting ? CP_GIL_WAITING : CP_GIL_UNNEEDED;
}

static bool walk_thread(cp_walk *walk) {
    cp_memory *memory = walk->memory;
    uintptr_t handle = handle_of(walk);
    uintptr_t state = handle ? cp_py_thread_slot_read(memory, handle) : 0, outer = 0;
    if (!state || !may_read(walk, handle, state)) return true;
    if (RUNTIME(interpreters.head) != RUNTIME(interpreters.main)) find_nested_states(walk, &state, &outer);

    uintptr_t interpreter = POINTER(memory, state, PyThreadState, interp);
    bool in_main = interpreter == (uintptr_t)RUNTIME(interpreters.main);
    if (in_main && !ONE_CURRENT_STATE && !is_visiting(memory, state)) walk->notes[NOTE_OTHER_STATE] = state;
    walk->gil = gil_state(walk, state, interpreter);
    uint64_t page = cp_py_page_in(memory, POINTER(memory, outer ? outer : state, PyThreadState, context));
    if (page) walk->page = page;
    if (!is_finalizing()) cp_py_name_thread(walk, handle);

    cp_py_loop_state loop = {0};
    if (in_main && !is_finalizing()) loop = cp_py_loop_of(walk, state);
    if (loop.idle) cp_walk_add(walk, cp_py_invent(CP_PY_IDLE_LOOP, 1)); // below every native frame
    if (!cp_py_walk_frames(walk, state, loop)) return false;
    if (!in_main) cp_walk_add(walk, cp_py_invent(CP_PY_SUBINTERPRETER, 0));
    return !outer || cp_py_walk_frames(walk, outer, loop);
}

static const cp_language python = {
    .walk = walk_thread,
    .identify = cp_py_identify,
    .describe = cp_py_describe,
    .name_c_functions = cp_py_name_c_functions,
    .tasks = &cp_py_tasks,
};

// Compares what the walker would read with what the interpreter says. Returns the part that differs.
static const char *find_mismatch(cp_memory *memory) {
    PyThreadState *state = PyThreadState_Get();
    if (strtol(Py_GetVersion() + 2, NULL, 10) != PY_MINOR_VERSION) return "version";
    cp_memory_begin_pass(memory);
    cp_memory_begin_pass(memory); // twice, so that no page of an earlier runtime is still trusted
    if (RUNTIME(interpreters.main) != PyInterpreterState_Main() ||
        RUNTIME(interpreters.head) != PyInterpreterState_Head() ||
        cp_read_word(memory, (uintptr_t)state->interp + INTERPRETER_MODULES) != (uintptr_t)PyImport_GetModuleDict())
        return "interpreter state";
    if (state->id != PyThreadState_GetID(state) || !is_attached(memory, (uintptr_t)state)) return "thread state";
    if (!cp_py_thread_slot_find() ||
        cp_py_thread_slot_read(memory, (uintptr_t)pthread_self()) != (uintptr_t)PyGILState_GetThisThreadState())
        return "thread-local storage";
#ifdef TASKS_IN_STATE
    if (!is_list(memory, (uintptr_t)state + TASKS_IN_STATE)) return "list of tasks";
#endif
    if ((size_t)PyCode_Type.tp_basicsize != CODE_SIZE) return "code object";
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame) return NULL;
    PyCodeObject *code = PyFrame_GetCode(frame);
    Py_DECREF(code);
    raw_frame copy;
    bool same =
        cp_read(memory, running_frame(state), &copy, FRAME_HEAD_SIZE) && view_frame(&copy).code == (uintptr_t)code;
    return same ? NULL : "frame";
}

static atomic_uint page_readers;

static void forget_page_readers(void) { page_readers = 0; }

// It may lack the GIL, but only this thread changes its context, and a context's variables are never changed in place.
uint64_t cp_python_walker_current_page(void) {
    static _Thread_local cp_memory memory = {.pass = 1};
    if (closer) return 0;
    page_readers++;
    const PyThreadState *state = closer ? NULL : PyGILState_GetThisThreadState();
    uint64_t page = state ? cp_py_page_in(&memory, (uintptr_t)state->context) : 0;
    page_readers--;
    return page;
}

static PyObject *begin_closing(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    closer = (uintptr_t)pthread_self();
    cp_walks_wait();
    while (page_readers) sched_yield();
    cp_py_tracing_close();
    Py_RETURN_NONE;
}

static void forget_runtime(void) { installed = false; }

static int watch_for_exit(void) {
    static PyMethodDef callback = {"cprof_begin_closing", begin_closing, METH_NOARGS};
    PyObject *atexit = cp_py_import_unseen("atexit");
    PyObject *result = atexit ? PyObject_CallMethod(atexit, "register", "N", PyCFunction_New(&callback, NULL)) : NULL;
    Py_XDECREF(atexit);
    Py_XDECREF(result);
    Py_AtExit(forget_runtime);
    return result ? 0 : -1;
}

static void mark_plumbing(void) {
    cp_plumbing_add((uintptr_t)PyCode_Type.tp_repr); // a function's own address could be a stub in the executable
    cp_plumbing_add((uintptr_t)walk_thread);
    // The few lines that start a shared libpython, unlike a program that embeds it.
    if (strncmp(program_invocation_short_name, "python", 6) == 0) cp_plumbing_add(getauxval(AT_ENTRY));
}

int cp_python_walker_install(void) {
    if (installed || PyInterpreterState_Get() != PyInterpreterState_Main()) return 0;
    static cp_memory memory;
    const char *mismatch = find_mismatch(&memory);
    if (mismatch) {
        PyErr_Format(
            PyExc_ImportError,
            "cprof cannot read the stacks of this Python (%s): its %s differs from that of Python " PY_VERSION
            ", which cprof was built for. Build cprof with this interpreter: pip install --no-binary cprof cprof",
            Py_GetVersion(), mismatch);
        return -1;
    }
    installed = true;
    cp_py_code_install();
    cp_py_asyncio_install(&memory);
    cp_py_thread_names_install();
    if (watch_for_exit() < 0 || cp_py_qualified_names_install() < 0) return -1;
    closer = 0;
    pthread_atfork(NULL, NULL, forget_page_readers);
    mark_plumbing();
    cp_language_add(&python);
    cp_py_tracing_install();
    return 0;
}
