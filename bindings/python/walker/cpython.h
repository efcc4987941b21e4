// How the supported versions of CPython differ in their data. Include it first.
//
// A build of cprof must serve every patch release of its version. Frames, code objects and the start of a thread state
// keep their layouts. Interpreter and runtime states may not: from 3.13 their offsets come from the running
// interpreter's own table, and cp_python_walker_install checks the rest against the public API.
#pragma once
#define Py_BUILD_CORE_MODULE 1
#include <Python.h>

#define PYTHON_SINCE(minor) (PY_MINOR_VERSION >= (minor))

#if PY_MAJOR_VERSION != 3 || !PYTHON_SINCE(10) || PYTHON_SINCE(16) || defined(PYPY_VERSION) ||                         \
    (defined(Py_GIL_DISABLED) && !PYTHON_SINCE(14)) || defined(Py_STACKREF_DEBUG)
#error "cprof supports CPython 3.10 to 3.15, and free-threaded builds from 3.14"
#endif

#include <frameobject.h>
#include <internal/pycore_context.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <opcode.h>
#if PYTHON_SINCE(11)
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif
#if PYTHON_SINCE(14)
#include <internal/pycore_interpframe_structs.h>
#endif

#include "sampler/language.h"

// A field of the struct at `address`, or zero where that cannot be read.
#define FIELD(memory, address, type, field)                                                                            \
    __extension__({                                                                                                    \
        __typeof__((void)0, ((type *)0)->field) value_;                                                                \
        if (!cp_read(memory, (address) + offsetof(type, field), &value_, sizeof value_))                               \
            memset(&value_, 0, sizeof value_);                                                                         \
        value_;                                                                                                        \
    })
#define POINTER(memory, address, type, field) cp_read_word(memory, (address) + offsetof(type, field))

// ---- The runtime and its interpreters

#if PYTHON_SINCE(13)
#define PUBLISHED(field) ((size_t)_PyRuntime.debug_offsets.field)
// A field that stands beside the head of the list of interpreters.
#define RUNTIME(field)                                                                                                 \
    (((_PyRuntimeState *)((char *)&_PyRuntime + PUBLISHED(runtime_state.interpreters_head) -                           \
                          offsetof(_PyRuntimeState, interpreters.head)))                                               \
         ->field)
#define INTERPRETER_MODULES PUBLISHED(interpreter_state.imports_modules)
#define INTERPRETER_GIL PUBLISHED(interpreter_state.ceval_gil)
#define is_finalizing Py_IsFinalizing
#elif PYTHON_SINCE(12)
#define RUNTIME(field) (_PyRuntime.field)
#define INTERPRETER_MODULES offsetof(PyInterpreterState, imports.modules)
#define INTERPRETER_GIL offsetof(PyInterpreterState, ceval.gil)
#define is_finalizing _Py_IsFinalizing
#else
#define RUNTIME(field) (_PyRuntime.field)
#define INTERPRETER_MODULES offsetof(PyInterpreterState, modules)
#define is_finalizing _Py_IsFinalizing
#endif

#if PYTHON_SINCE(13)
#define INTERPRETER_NEXT PUBLISHED(interpreter_state.next)
#define INTERPRETER_THREADS PUBLISHED(interpreter_state.threads_head)
#elif PYTHON_SINCE(11)
#define INTERPRETER_NEXT offsetof(PyInterpreterState, next)
#define INTERPRETER_THREADS offsetof(PyInterpreterState, threads.head)
#else
#define INTERPRETER_NEXT offsetof(PyInterpreterState, next)
#define INTERPRETER_THREADS offsetof(PyInterpreterState, tstate_head)
#endif

// Before 3.12 all interpreters share one GIL, and a thread's own slot keeps its first state while it runs another.
#define ONE_CURRENT_STATE (!PYTHON_SINCE(12))
#if ONE_CURRENT_STATE
#define THREAD_STATE_KEY (&_PyRuntime.gilstate.autoTSSkey)
static inline uintptr_t current_state(void) { return _Py_atomic_load_relaxed(&_PyRuntime.gilstate.tstate_current); }
#elif !PYTHON_SINCE(15) // where a thread-local variable took the key's place
#define THREAD_STATE_KEY (&_PyRuntime.autoTSSkey)
#endif

static inline uintptr_t gil_of(cp_memory *memory, uintptr_t interpreter) {
#if ONE_CURRENT_STATE
    (void)memory, (void)interpreter;
    return (uintptr_t)&_PyRuntime.ceval.gil;
#else
    return cp_read_word(memory, interpreter + INTERPRETER_GIL);
#endif
}

// Whether the thread may run Python code now, so that no other can finalize the interpreter.
static inline bool is_attached(cp_memory *memory, uintptr_t state) {
#if ONE_CURRENT_STATE
    (void)memory;
    return state == current_state();
#elif PYTHON_SINCE(13)
    return FIELD(memory, state, PyThreadState, state) == 1;
#else
    return FIELD(memory, state, PyThreadState, _status).active;
#endif
}

// Whether the state serves one short call from another interpreter, as when that loads an extension in the main one.
static inline bool is_visiting(cp_memory *memory, uintptr_t state) {
#if PYTHON_SINCE(13)
    return FIELD(memory, state, PyThreadState, _whence) == _PyThreadState_WHENCE_EXEC;
#else
    (void)memory, (void)state;
    return false;
#endif
}

static inline bool holds_gil(cp_memory *memory, uintptr_t state) {
#ifdef Py_GIL_DISABLED
    return FIELD(memory, state, PyThreadState, holds_gil);
#else
    return is_attached(memory, state);
#endif
}

// ---- Frames

// Up to 3.12, each entry to the interpreter links a "cframe" on the C stack. From 3.12, it links a frame there.
#define HAS_CFRAMES (!PYTHON_SINCE(13))
#define HAS_ENTRY_FRAMES PYTHON_SINCE(12)
// In 3.10 frames are objects on the heap, each with a call of the interpreter to itself.
#define HAS_DATA_STACK PYTHON_SINCE(11)

typedef struct {
    uintptr_t previous, code;
    uintptr_t instruction; // its address; in 3.10 its index
    bool of_generator;
    bool hidden; // the interpreter's own, and in no traceback
    bool entry;  // the first of a call of the interpreter; in 3.10, one that is in the interpreter's loop
} frame_view;

#if HAS_DATA_STACK
typedef _PyInterpreterFrame raw_frame;
#define FRAME_HEAD_SIZE offsetof(raw_frame, localsplus)
#define FRAME_LOCALS offsetof(raw_frame, localsplus)
#else
typedef PyFrameObject raw_frame;
#define FRAME_HEAD_SIZE offsetof(raw_frame, f_blockstack)
#define FRAME_LOCALS offsetof(raw_frame, f_localsplus)
typedef CFrame _PyCFrame;
#endif

// From 3.14, the low bits of a reference in a frame say how it is counted.
static inline uintptr_t untagged(uintptr_t reference) { return reference & ~(uintptr_t)3; }

static inline frame_view view_frame(const raw_frame *frame) {
#if !HAS_DATA_STACK
    return (frame_view){(uintptr_t)frame->f_back, (uintptr_t)frame->f_code, (uintptr_t)(frame->f_lasti + 1),
                        frame->f_gen != NULL, .entry = frame->f_stackdepth == -1};
#else
    frame_view view = {(uintptr_t)frame->previous, .of_generator = frame->owner == FRAME_OWNED_BY_GENERATOR};
#if PYTHON_SINCE(14)
    view.code = untagged(frame->f_executable.bits), view.instruction = (uintptr_t)frame->instr_ptr;
    view.entry = frame->owner >= FRAME_OWNED_BY_INTERPRETER;
    view.hidden = view.entry || untagged(frame->f_funcobj.bits) == (uintptr_t)Py_None; // the shim under __init__
#elif PYTHON_SINCE(13)
    view.code = (uintptr_t)frame->f_executable, view.instruction = (uintptr_t)frame->instr_ptr;
    view.entry = frame->owner == FRAME_OWNED_BY_CSTACK;
    view.hidden = view.entry || frame->f_funcobj == Py_None;
#elif PYTHON_SINCE(12)
    view.code = (uintptr_t)frame->f_code, view.instruction = (uintptr_t)frame->prev_instr;
    view.hidden = view.entry = frame->owner == FRAME_OWNED_BY_CSTACK;
#else
    view.code = (uintptr_t)frame->f_code, view.instruction = (uintptr_t)frame->prev_instr;
    view.entry = frame->is_entry;
#endif
    return view;
#endif
}

static inline uintptr_t innermost_frame(cp_memory *memory, uintptr_t state) {
#if !HAS_DATA_STACK
    return POINTER(memory, state, PyThreadState, frame);
#elif HAS_CFRAMES
    return POINTER(memory, POINTER(memory, state, PyThreadState, cframe), _PyCFrame, current_frame);
#else
    return POINTER(memory, state, PyThreadState, current_frame);
#endif
}

#if HAS_DATA_STACK && HAS_CFRAMES
// How many bytes of the data stack it takes, or 0.
static inline size_t frame_size(cp_memory *memory, uintptr_t frame) {
    uintptr_t code = POINTER(memory, frame, raw_frame, f_code);
    if (FIELD(memory, code, PyObject, ob_type) != &PyCode_Type) return 0;
    return FRAME_LOCALS + sizeof(void *) * (FIELD(memory, code, PyCodeObject, co_nlocalsplus) +
                                            FIELD(memory, code, PyCodeObject, co_stacksize));
}
#endif

// The innermost frame, for the thread itself.
static inline uintptr_t running_frame(PyThreadState *state) {
#if !HAS_DATA_STACK
    return (uintptr_t)state->frame;
#elif HAS_CFRAMES
    return (uintptr_t)state->cframe->current_frame;
#else
    return (uintptr_t)state->current_frame;
#endif
}

// ---- Code

#define HAS_QUALIFIED_NAMES PYTHON_SINCE(11)
#define HAS_LOCATION_TABLES PYTHON_SINCE(11)
#if HAS_DATA_STACK
#define CODE_SIZE offsetof(PyCodeObject, co_code_adaptive)
#else
#define CODE_SIZE sizeof(PyCodeObject)
#endif

// How many two-byte units into `code` a frame_view's instruction is: -1 before the first, and less if it is not in it.
static inline intptr_t instruction_index(cp_memory *memory, uintptr_t code, uintptr_t instruction) {
#if !HAS_DATA_STACK
    (void)memory, (void)code;
    return (intptr_t)instruction - 1;
#else
    intptr_t count = FIELD(memory, code, PyVarObject, ob_size);
    intptr_t index = (intptr_t)(instruction - code - offsetof(PyCodeObject, co_code_adaptive)) / 2;
#ifdef Py_GIL_DISABLED // each thread runs a copy of its own
    uintptr_t copies = POINTER(memory, code, PyCodeObject, co_tlbc);
    intptr_t left = CP_MIN(FIELD(memory, copies, _PyCodeArray, size), 1 << 16);
    while (left-- > 0 && (index < 0 || index > count))
        index = (intptr_t)(instruction - POINTER(memory, copies + left * sizeof(void *), _PyCodeArray, entries)) / 2;
#endif
    return index <= count ? index : -2;
#endif
}

static inline uintptr_t bytecode_of(cp_memory *memory, uintptr_t code) {
#if HAS_DATA_STACK
    (void)memory;
    return code + CODE_SIZE;
#else
    return POINTER(memory, code, PyCodeObject, co_code) + offsetof(PyBytesObject, ob_sval);
#endif
}

// Where the instruction at `index` jumps to if it closes a loop, or else -1. Inline caches can look like prefixes, so
// this reads on from `first`, where an instruction starts. From 3.13 such jumps have lines, and nobody need ask.
static inline intptr_t loop_closed_by(cp_memory *memory, uintptr_t code, intptr_t first, intptr_t index) {
#if PYTHON_SINCE(13)
    (void)memory, (void)code, (void)first, (void)index;
#else
#if PYTHON_SINCE(12)
    enum { LOOP_JUMP = JUMP_BACKWARD, OTHER_JUMP = INSTRUMENTED_JUMP_BACKWARD, OTHER_PREFIX = EXTENDED_ARG };
#elif PYTHON_SINCE(11)
    enum { LOOP_JUMP = JUMP_BACKWARD, OTHER_JUMP = JUMP_BACKWARD_QUICK, OTHER_PREFIX = EXTENDED_ARG_QUICK };
#else
    enum { LOOP_JUMP = JUMP_ABSOLUTE, OTHER_JUMP = JUMP_ABSOLUTE, OTHER_PREFIX = EXTENDED_ARG };
#endif
    enum { MAX_PREFIXES = 3 };
    uintptr_t bytecode = bytecode_of(memory, code);
    uint32_t argument = 0;
    uint8_t unit[2];
    for (intptr_t at = first; index >= 0 && at <= index + MAX_PREFIXES; at++) {
        if (!cp_read(memory, bytecode + at * sizeof unit, unit, sizeof unit)) break;
        argument = argument << 8 | unit[1];
        if (unit[0] == EXTENDED_ARG || unit[0] == OTHER_PREFIX) continue;
        if (at >= index && unit[0] != LOOP_JUMP && unit[0] != OTHER_JUMP) break;
        if (at >= index) return PYTHON_SINCE(11) ? at + 1 - argument : argument;
        argument = 0;
    }
#endif
    return -1;
}

// ---- Coroutines and asyncio. Coroutines and asynchronous generators are laid out as generators are.

static inline uintptr_t generator_frame(cp_memory *memory, uintptr_t generator) {
#if HAS_DATA_STACK
    (void)memory;
    return generator + offsetof(PyGenObject, gi_iframe);
#else
    return POINTER(memory, generator, PyGenObject, gi_frame);
#endif
}

static inline int generator_state(cp_memory *memory, uintptr_t generator) {
#if HAS_DATA_STACK
    return FIELD(memory, generator, PyGenObject, gi_frame_state);
#else
    return FIELD(memory, generator_frame(memory, generator), PyFrameObject, f_state);
#endif
}

// Or not yet started.
static inline bool is_suspended(cp_memory *memory, uintptr_t generator) {
    return generator_state(memory, generator) < FRAME_EXECUTING;
}
static inline bool is_finished(cp_memory *memory, uintptr_t generator) {
    return generator_state(memory, generator) > FRAME_EXECUTING;
}

// What a suspended generator is yielding from, or 0. `frame` is a copy of its frame at `address`.
static inline uintptr_t awaited_by(cp_memory *memory, uintptr_t generator, uintptr_t address, const raw_frame *frame) {
    (void)generator, (void)address;
#if PYTHON_SINCE(13)
    bool delegates = FIELD(memory, generator, PyGenObject, gi_frame_state) >= FRAME_SUSPENDED_YIELD_FROM;
#elif PYTHON_SINCE(11)
    uint8_t resume[2]; // its argument says what kind of yield came before
    bool delegates = FIELD(memory, generator, PyGenObject, gi_frame_state) == FRAME_SUSPENDED &&
                     cp_read(memory, (uintptr_t)(frame->prev_instr + 1), resume, sizeof resume) && resume[1] >= 2;
#else
    uint8_t next = 0;
    cp_read(memory, bytecode_of(memory, (uintptr_t)frame->f_code) + (frame->f_lasti + 1) * sizeof(_Py_CODEUNIT), &next,
            1);
    bool delegates = frame->f_lasti >= 0 && next == YIELD_FROM;
#endif
#if PYTHON_SINCE(15)
    uintptr_t slot = (uintptr_t)(frame->stackpointer - 2);
#elif PYTHON_SINCE(14)
    uintptr_t slot = (uintptr_t)(frame->stackpointer - 1);
#elif PYTHON_SINCE(11)
    uintptr_t slot = address + FRAME_LOCALS + (frame->stacktop - 1) * sizeof(void *);
#else
    uintptr_t slot = (uintptr_t)(frame->f_valuestack + frame->f_stackdepth - 1);
#endif
    return delegates ? untagged(cp_read_word(memory, slot)) : 0;
}

// Over the versions, asyncio's state has moved from dictionaries to the private fields that follow a thread state.
#define PRIVATE_FIELD(field)                                                                                           \
    (PUBLISHED(thread_state.size) - sizeof(PyThreadState) + offsetof(_PyThreadStateImpl, field))
#if PYTHON_SINCE(13)
#define LOOP_IN_STATE PRIVATE_FIELD(asyncio_running_loop)
#endif
#if PYTHON_SINCE(14)
#define TASK_IN_STATE PRIVATE_FIELD(asyncio_running_task)
#define TASKS_IN_STATE PRIVATE_FIELD(asyncio_tasks_head)
// Only roughly: it is some way past the last field that is published.
#define TASKS_IN_INTERPRETER                                                                                           \
    (PUBLISHED(interpreter_state.code_object_generation) - offsetof(PyInterpreterState, _code_object_generation) +     \
     offsetof(PyInterpreterState, asyncio_tasks_head))

static inline bool is_list(cp_memory *memory, uintptr_t head) {
    return POINTER(memory, POINTER(memory, head, struct llist_node, next), struct llist_node, prev) == head;
}
#endif
#define LOOP_HAS_HOLDER (!PYTHON_SINCE(12))
#define ALL_TASKS_NAME (PYTHON_SINCE(12) ? "_scheduled_tasks" : "_all_tasks")

// ---- Hooks on calls

#define HAS_MONITORING PYTHON_SINCE(12)
#if !HAS_MONITORING
#if PYTHON_SINCE(11)
static inline uint64_t states_made(const PyInterpreterState *interpreter) {
    return interpreter->threads.next_unique_id;
}
static inline PyCodeObject *code_of(const PyFrameObject *frame) { return frame->f_frame->f_code; }
// Rather than going on after a yield.
static inline bool is_starting(const PyFrameObject *frame) {
    return _PyInterpreterFrame_LASTI(frame->f_frame) <= code_of(frame)->_co_firsttraceable;
}
#else
static inline uint64_t states_made(const PyInterpreterState *interpreter) { return interpreter->tstate_next_unique_id; }
static inline PyCodeObject *code_of(const PyFrameObject *frame) { return frame->f_code; }
static inline bool is_starting(const PyFrameObject *frame) { return frame->f_lasti < 0; }
#endif

// The interpreter's own function for this runs audit hooks, during which other threads could end.
static inline void set_profile_function(PyThreadState *state, Py_tracefunc function) {
    state->c_profilefunc = function;
    bool hooked = !state->tracing && (function || state->c_tracefunc);
    state->cframe->use_tracing = !hooked ? 0 : PYTHON_SINCE(11) ? 255 : 1;
}
#endif

// ---- Integers, dictionaries and instances

#if PYTHON_SINCE(12)
#define INT_DIGITS offsetof(PyLongObject, long_value.ob_digit)
static inline size_t int_digit_count(cp_memory *memory, uintptr_t number) {
    return FIELD(memory, number, PyLongObject, long_value.lv_tag) >> 3;
}
#else
#define INT_DIGITS offsetof(PyLongObject, ob_digit)
static inline size_t int_digit_count(cp_memory *memory, uintptr_t number) {
    return (size_t)FIELD(memory, number, PyVarObject, ob_size);
}
#endif

typedef struct {
    size_t slots, used; // of the hash table, and of the entries that follow it
    uintptr_t table;
    size_t entry_size; // an entry ends with its key and its value
} keys_view;

static inline bool view_keys(cp_memory *memory, uintptr_t address, keys_view *view) {
#if PYTHON_SINCE(11)
    PyDictKeysObject keys;
    if (!cp_read_fresh(memory, address, &keys, sizeof keys) || keys.dk_log2_size > 31) return false;
    *view = (keys_view){(size_t)1 << keys.dk_log2_size, (size_t)keys.dk_nentries,
                        address + offsetof(PyDictKeysObject, dk_indices),
                        keys.dk_kind == DICT_KEYS_GENERAL ? sizeof(PyDictKeyEntry) : sizeof(PyDictUnicodeEntry)};
#else
    struct {
        size_t references, slots, lookup, usable, used;
    } keys; // in no installed header
    if (!cp_read_fresh(memory, address, &keys, sizeof keys)) return false;
    *view = (keys_view){keys.slots, keys.used, address + sizeof keys, 3 * sizeof(void *)};
#endif
    return view->used <= view->slots && view->slots >> 31 == 0;
}

#if PYTHON_SINCE(13)
#define SPLIT_VALUES offsetof(PyDictValues, values)
#else
#define SPLIT_VALUES 0
#endif

// An instance keeps its attributes in a dictionary, or else in `values` that go with the keys of its class.
static inline uintptr_t instance_dict(cp_memory *memory, uintptr_t object, uintptr_t type, uintptr_t *values) {
    *values = 0;
#if PYTHON_SINCE(11)
    unsigned long flags = FIELD(memory, type, PyTypeObject, tp_flags);
    if (flags & Py_TPFLAGS_MANAGED_DICT) {
#ifdef Py_GIL_DISABLED
        uintptr_t dict = cp_read_word(memory, object - sizeof(void *));
#else
        uintptr_t dict = cp_read_word(memory, object - 3 * sizeof(void *));
#endif
#if PYTHON_SINCE(13)
        if (flags & Py_TPFLAGS_INLINE_VALUES) *values = object + FIELD(memory, type, PyTypeObject, tp_basicsize);
#elif PYTHON_SINCE(12)
        if (dict & 1) *values = dict + 1, dict = 0;
#else
        *values = cp_read_word(memory, object - 4 * sizeof(void *));
#endif
        return dict;
    }
#endif
    Py_ssize_t offset = FIELD(memory, type, PyTypeObject, tp_dictoffset);
    return offset > 0 ? cp_read_word(memory, object + offset) : 0;
}
