// The interpreter's hooks on calls and returns, for all threads of the main interpreter. With the GIL.
#pragma once
#include "cpython.h"

// 0, or -1 with a Python error.
int cp_py_trace_hooks_set(void);
int cp_py_trace_hooks_remove(void);
