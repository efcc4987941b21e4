// The frames of suspended coroutines, which no thread's stack holds.
#pragma once
#include "cpython.h"

// The frame of a coroutine or generator, or 0 for any other object.
uintptr_t cp_py_coroutine_frame(cp_memory *memory, uintptr_t coroutine);
// Adds `coroutine` and all that it awaits, innermost first, and returns the innermost code object. Adds nothing and
// returns 0 unless it is suspended.
uintptr_t cp_py_add_awaits(cp_walk *walk, uintptr_t coroutine, uintptr_t anchor);
