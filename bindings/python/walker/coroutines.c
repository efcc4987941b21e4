#include "coroutines.h"

#include "objects.h"

enum { MAX_AWAITS = 256, BATCH = 16 };

static bool is_coroutine_type(uintptr_t type) {
    return type == (uintptr_t)&PyCoro_Type || type == (uintptr_t)&PyGen_Type || type == (uintptr_t)&PyAsyncGen_Type;
}

uintptr_t cp_py_coroutine_frame(cp_memory *memory, uintptr_t coroutine) {
    return is_coroutine_type(cp_py_type(memory, coroutine)) ? generator_frame(memory, coroutine) : 0;
}

// What `async for` and __await__ return holds its coroutine in its first field, and anext() wraps that once more.
static uintptr_t unwrap(cp_memory *memory, uintptr_t object) {
    for (int layers = 0; layers < 3; layers++, object = cp_read_word(memory, object + sizeof(PyObject))) {
        uintptr_t type = cp_py_type(memory, object);
        if (is_coroutine_type(type)) return object;
        if (!type || FIELD(memory, type, PyTypeObject, tp_flags) & Py_TPFLAGS_HEAPTYPE) break;
    }
    return 0;
}

// Reads a suspended coroutine, and moves on to the one that it awaits.
static bool step(cp_memory *memory, uintptr_t *coroutine, frame_view *view) {
    uintptr_t address = *coroutine ? generator_frame(memory, *coroutine) : 0;
    raw_frame frame;
    if (!address || !is_suspended(memory, *coroutine) || !cp_read(memory, address, &frame, FRAME_HEAD_SIZE))
        return false;
    *view = view_frame(&frame);
    *coroutine = unwrap(memory, awaited_by(memory, *coroutine, address, &frame));
    return true;
}

// The links lead inwards, and a signal handler has little room, so a long chain is followed once for each batch.
uintptr_t cp_py_add_awaits(cp_walk *walk, uintptr_t coroutine, uintptr_t anchor) {
    uintptr_t batch[BATCH][2], innermost = 0;
    for (size_t limit = MAX_AWAITS; limit;) {
        size_t count = 0;
        frame_view view;
        for (uintptr_t next = unwrap(walk->memory, coroutine); count < limit && step(walk->memory, &next, &view);
             count++)
            batch[count % BATCH][0] = view.code, batch[count % BATCH][1] = view.instruction;
        limit = count - CP_MIN(count, BATCH);
        while (count-- > limit) {
            if (!innermost) innermost = batch[count % BATCH][0];
            cp_walk_add(walk, (cp_script_frame){{batch[count % BATCH][0], batch[count % BATCH][1]}, anchor});
        }
    }
    return innermost;
}
