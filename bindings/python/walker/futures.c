// No header has these structs. Every version starts a future alike, and keeps four fields of a task together; where
// those are is learned from the first task seen.
#include "futures.h"

#include "objects.h"

#include <stdatomic.h>

enum { MAX_BASES = 8, MAX_TASK_SIZE = 512, MAX_CALLBACKS = 4, MAX_CELLS = 8, MAX_HOPS = 3 };

typedef struct {
    PyObject head;
    uintptr_t loop, first_callback, first_context;
    uintptr_t more_callbacks; // a list of pairs, each with its context
} future_head;

static cp_py_key module_key, future_key, task_key, parent_key, children_key, scope_key;
static _Atomic uintptr_t future_type, task_type, task_fields;

void cp_py_futures_install(void) {
    module_key = cp_py_text_key("_asyncio");
    future_key = cp_py_text_key("Future");
    task_key = cp_py_text_key("Task");
    parent_key = cp_py_text_key("_parent_task");
    children_key = cp_py_text_key("_children");
    scope_key = cp_py_text_key("cancel_scope");
    future_type = task_type = 0;
}

static bool find_types(cp_memory *memory) {
    if (task_type) return true;
    uintptr_t module = cp_py_module(memory, &module_key);
    future_type = cp_py_attribute(memory, module, &future_key);
    if (future_type) task_type = cp_py_attribute(memory, module, &task_key);
    return task_type;
}

static bool derives(cp_memory *memory, uintptr_t type, uintptr_t base) {
    for (int i = 0; type && i < MAX_BASES; i++, type = POINTER(memory, type, PyTypeObject, tp_base))
        if (type == base) return true;
    return false;
}

static bool is_task(cp_memory *memory, uintptr_t object) {
    return object && find_types(memory) && derives(memory, cp_py_type(memory, object), task_type);
}

// The last of the four is the task's context, and the second its coroutine.
static size_t find_task_fields(cp_memory *memory, uintptr_t task) {
    size_t size = CP_MIN(FIELD(memory, task_type, PyTypeObject, tp_basicsize), MAX_TASK_SIZE);
    for (size_t at = sizeof(future_head); !task_fields && at + 4 * sizeof(void *) <= size; at += sizeof(void *))
        if (cp_py_type(memory, cp_read_word(memory, task + at + sizeof(void *))) == (uintptr_t)&PyCoro_Type &&
            cp_py_type(memory, cp_read_word(memory, task + at + 3 * sizeof(void *))) == (uintptr_t)&PyContext_Type)
            task_fields = at;
    return task_fields;
}

bool cp_py_task_read(cp_memory *memory, uintptr_t address, cp_py_task *task) {
    size_t fields = is_task(memory, address) ? find_task_fields(memory, address) : 0;
    if (!fields || !cp_read(memory, address + fields, task, offsetof(cp_py_task, loop))) return false;
    task->loop = POINTER(memory, address, future_head, loop);
    return true;
}

uintptr_t cp_py_task_around(cp_memory *memory, uintptr_t link) {
    static _Atomic size_t offset;
    for (size_t at = sizeof(future_head); !offset && at < MAX_TASK_SIZE; at += sizeof(void *))
        if (is_task(memory, link - at) && at < (size_t)FIELD(memory, task_type, PyTypeObject, tp_basicsize))
            offset = at;
    return offset ? link - offset : 0;
}

static uintptr_t tuple_item(cp_memory *memory, uintptr_t tuple, Py_ssize_t index) {
    if (FIELD(memory, tuple, PyObject, ob_type) != &PyTuple_Type || FIELD(memory, tuple, PyVarObject, ob_size) <= index)
        return 0;
    return POINTER(memory, tuple + index * sizeof(void *), PyTupleObject, ob_item);
}

static uintptr_t find_waiting_task(cp_memory *memory, uintptr_t future, int hops);

// A callback that holds another future is taken to finish it.
static uintptr_t pass_on(cp_memory *memory, uintptr_t future, uintptr_t held, int hops) {
    uintptr_t type = held != future && hops < MAX_HOPS ? cp_py_type(memory, held) : 0;
    if (!derives(memory, type, future_type) || derives(memory, type, task_type)) return 0;
    return find_waiting_task(memory, held, hops + 1);
}

static uintptr_t task_woken_by(cp_memory *memory, uintptr_t future, uintptr_t callback, int hops) {
    typedef struct {
        PyObject head;
        uintptr_t function, arguments;
    } partial_head;
    uintptr_t type = cp_py_type(memory, callback), found = 0;
    if (type == (uintptr_t)&PyCFunction_Type) { // await
        cp_py_task task;
        found = POINTER(memory, callback, PyCFunctionObject, m_self);
        return cp_py_task_read(memory, found, &task) && task.waiter == future ? found : 0;
    }
    if (type == (uintptr_t)&PyMethod_Type) // TaskGroup
        return cp_py_attribute(memory, POINTER(memory, callback, PyMethodObject, im_self), &parent_key);
    if (type != (uintptr_t)&PyFunction_Type) // wait_for, before 3.12
        return pass_on(memory, future, tuple_item(memory, POINTER(memory, callback, partial_head, arguments), 0), hops);
    uintptr_t cells = POINTER(memory, callback, PyFunctionObject, func_closure), cell; // gather, wait and shield
    for (int i = 0; !found && i < MAX_CELLS && (cell = tuple_item(memory, cells, i)); i++)
        found = pass_on(memory, future, POINTER(memory, cell, PyCellObject, ob_ref), hops);
    for (int i = 0; !found && !hops && i < MAX_CELLS && (cell = tuple_item(memory, cells, i));
         i++) { // AnyIO's TaskGroup
        uintptr_t scope = cp_py_attribute(memory, POINTER(memory, cell, PyCellObject, ob_ref), &scope_key);
        found = cp_py_member(memory, scope, "_host_task");
    }
    return found;
}

static uintptr_t find_waiting_task(cp_memory *memory, uintptr_t future, int hops) {
    uintptr_t callback = POINTER(memory, future, future_head, first_callback);
    uintptr_t found = callback ? task_woken_by(memory, future, callback, hops) : 0;
    uintptr_t list = found ? 0 : POINTER(memory, future, future_head, more_callbacks);
    if (cp_py_type(memory, list) != (uintptr_t)&PyList_Type) return found;
    uintptr_t pairs = POINTER(memory, list, PyListObject, ob_item), pair;
    Py_ssize_t count = CP_MIN(FIELD(memory, list, PyVarObject, ob_size), MAX_CALLBACKS);
    for (Py_ssize_t i = 0; !found && i < count && cp_read_fresh(memory, pairs + i * sizeof pair, &pair, sizeof pair);
         i++)
        if ((callback = tuple_item(memory, pair, 0))) found = task_woken_by(memory, future, callback, hops);
    return found;
}

uintptr_t cp_py_task_parent(cp_memory *memory, uintptr_t task) { return find_waiting_task(memory, task, 0); }

bool cp_py_stands_for_children(cp_memory *memory, uintptr_t future, uintptr_t task) {
    if (cp_py_type(memory, future) == future_type) return false;
    if (is_task(memory, future)) return cp_py_task_parent(memory, future) == task;
    // gather also takes plain futures, such as those of an executor, whose time nobody else would get.
    uintptr_t children = cp_py_attribute(memory, future, &children_key);
    if (!children || cp_py_type(memory, children) != (uintptr_t)&PyList_Type) return false;
    uintptr_t items = POINTER(memory, children, PyListObject, ob_item);
    return items && is_task(memory, cp_read_word(memory, items));
}
