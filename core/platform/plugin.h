// Files that are installed beside the library.
#pragma once
#include "cprof.h"

// The absolute path of the folder that holds libcprof.
const char *cp_library_folder(void);
// Opens lib/cprof/NAME.so, keeping its symbols local, and finds `symbol` in it. NULL on failure, with the cause set.
void *cp_plugin_symbol(const char *name, const char *symbol);
// The C library's own function, whatever is preloaded, or NULL. It takes the loader's lock.
void *cp_libc_function(const char *name);
