// Reads the current page out of a contextvars.Context, so that pages follow tasks as well as threads.
#pragma once
#include "cpython.h"

// 0 for none.
uint64_t cp_py_page_in(cp_memory *memory, uintptr_t context);
