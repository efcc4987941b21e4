// The code objects of Python 3.10 do not know their qualified names, so there cprof works them out.
#pragma once
#include "cpython.h"

// With the GIL, once for each runtime. 0, or -1 with a Python error.
int cp_py_qualified_names_install(void);
// A str. `code` is a copy.
uintptr_t cp_py_qualified_name(cp_memory *memory, const PyCodeObject *code);
