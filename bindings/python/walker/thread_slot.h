// Finds the thread state of any thread in constant time, by reading the thread-local slot in which CPython keeps it for
// PyGILState_GetThisThreadState. Unlike the interpreter's list of threads, no other thread changes that slot.
#pragma once
#include "cpython.h"

// With the GIL, once for each runtime. False if the slot is not where glibc would have it.
bool cp_py_thread_slot_find(void);
// `handle` is a pthread_t. 0 for a thread that has no state.
uintptr_t cp_py_thread_slot_read(cp_memory *memory, uintptr_t handle);
