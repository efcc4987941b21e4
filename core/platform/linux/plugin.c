#include "platform/plugin.h"

#include "base/error.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folder[PATH_MAX];

// Now, because the library's path may be relative to a directory that the program leaves.
__attribute__((constructor(110))) static void find_folder(void) {
    Dl_info library;
    char *slash = dladdr(folder, &library) && realpath(library.dli_fname, folder) ? strrchr(folder, '/') : NULL;
    *(slash ? slash : folder) = 0;
}

const char *cp_library_folder(void) { return folder; }

void *cp_plugin_symbol(const char *name, const char *symbol) {
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/cprof/%s.so", folder, name);
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL), *found = plugin ? dlsym(plugin, symbol) : NULL;
    if (!found) cp_fail(CPROF_ERROR_UNSUPPORTED, "%s", dlerror());
    return found;
}

void *cp_libc_function(const char *name) {
    void *library = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    return library ? dlsym(library, name) : NULL;
}
