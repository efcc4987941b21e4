// Reads the tasks of asyncio, on its own loop or another such as uvloop's. Nothing in asyncio is patched or called.
#pragma once
#include "cpython.h"

typedef struct {
    uintptr_t task;  // that the thread is running, or 0
    uintptr_t frame; // its outermost
    bool idle;       // the thread's loop is waiting for events
} cp_py_loop_state;

// With the GIL, once for each runtime.
void cp_py_asyncio_install(cp_memory *memory);
// Also tells the core of the loop, and of the callback that it is running.
cp_py_loop_state cp_py_loop_of(cp_walk *walk, uintptr_t state);
// Adds the task's name and, above it, the coroutines of the tasks that wait for it.
void cp_py_add_ancestry(cp_walk *walk, uintptr_t task, uintptr_t anchor);

extern const cp_task_source cp_py_tasks;
