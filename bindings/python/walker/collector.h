// Knows when the garbage collector runs, on which thread, and where in its stack.
#pragma once
#include "cpython.h"

typedef struct {
    uintptr_t frame;  // that set it off, or 0
    uintptr_t anchor; // 0 when there is no collection
} cp_py_collection;

cp_py_collection cp_py_collection_of(uintptr_t state);
