// The futures and tasks of the _asyncio module, and who waits for whom among them.
#pragma once
#include "cpython.h"

typedef struct {
    uintptr_t waiter; // the future that it waits for, or 0
    uintptr_t coroutine, name, context, loop;
} cp_py_task;

// With the GIL, once for each runtime.
void cp_py_futures_install(void);
// False for any other object.
bool cp_py_task_read(cp_memory *memory, uintptr_t address, cp_py_task *task);
// The task that has a link of its thread's list at that address, or 0.
uintptr_t cp_py_task_around(cp_memory *memory, uintptr_t link);
// The first task that waits for this one, directly or through gather, wait, shield or a TaskGroup. 0 for none.
uintptr_t cp_py_task_parent(cp_memory *memory, uintptr_t task);
// Whether `future` is a child of `task`, or gathers children.
bool cp_py_stands_for_children(cp_memory *memory, uintptr_t future, uintptr_t task);
