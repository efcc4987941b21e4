#include "base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A key, because a thread-local array would use up the little static TLS that a loaded library may have.
static pthread_key_t message_key;

__attribute__((constructor(110))) static void create_key(void) { pthread_key_create(&message_key, free); }

cprof_status cp_fail(cprof_status status, const char *format, ...) {
    char line[CP_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    free(pthread_getspecific(message_key));
    pthread_setspecific(message_key, strdup(line));
    return status;
}

cprof_status cp_out_of_memory(void) { return cp_fail(CPROF_ERROR_MEMORY, "out of memory"); }

const char *cprof_last_error(void) {
    const char *message = pthread_getspecific(message_key);
    return message ? message : "";
}

int cprof_abi_version(void) { return CPROF_ABI_VERSION; }
