// Gives threads the names that the threading module knows them by, by reading its table of threads.
#pragma once
#include "cpython.h"

// With the GIL, once for each runtime.
void cp_py_thread_names_install(void);
void cp_py_name_thread(cp_walk *walk, uintptr_t handle);
