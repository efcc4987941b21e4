// The interpreter's own flag will not do: finalizers run Python code, and let other threads run, while it is set.
#include "collector.h"

#include "walker.h"

#include <stdatomic.h>

static _Atomic uintptr_t collecting_state;
static cp_py_collection collection;

void cp_python_walker_note_collection(bool started) {
    collecting_state = 0;
    if (!started) return;
    PyThreadState *state = PyThreadState_Get();
    collection = (cp_py_collection){running_frame(state), (uintptr_t)__builtin_frame_address(0)};
    collecting_state = (uintptr_t)state;
}

cp_py_collection cp_py_collection_of(uintptr_t state) {
    return state == collecting_state ? collection : (cp_py_collection){0};
}
