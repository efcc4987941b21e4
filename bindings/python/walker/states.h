// Goes through the thread states of the main interpreter, or of all the others. Other threads free states and
// interpreters at any time, so only a reader that copies may do this.
#pragma once
#include "cpython.h"

typedef struct {
    bool of_main;
    uintptr_t state;
    uintptr_t next_interpreter;
    int left; // beyond that, the links are taken to form a cycle
} cp_py_states;

static inline cp_py_states cp_py_states_of(bool of_main) {
    return (cp_py_states){of_main, .next_interpreter = (uintptr_t)RUNTIME(interpreters.head), .left = 1 << 12};
}

// Moves `state` on. False after the last.
static inline bool cp_py_next_state(cp_memory *memory, cp_py_states *states) {
    if (states->state) states->state = POINTER(memory, states->state, PyThreadState, next);
    while (!states->state && states->next_interpreter && states->left-- > 0) {
        uintptr_t interpreter = states->next_interpreter;
        states->next_interpreter = cp_read_word(memory, interpreter + INTERPRETER_NEXT);
        if (states->of_main == (interpreter == (uintptr_t)RUNTIME(interpreters.main)))
            states->state = cp_read_word(memory, interpreter + INTERPRETER_THREADS);
    }
    return states->state && states->left-- > 0;
}
