// Names C functions as Python code calls them: zlib.compress, list.sort.
#pragma once
#include "cpython.h"

void cp_py_name_c_functions(const cp_module_layout *module, cp_memory *memory, cp_c_function_found *found,
                            void *context);
// `owner` is the last part of the name of its module or type, or NULL.
void cp_py_c_function_name(char *out, size_t size, const char *owner, bool of_module, const char *name);
