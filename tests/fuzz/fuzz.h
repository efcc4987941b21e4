// What the fuzz targets share.
#pragma once
#include "base/bytes.h"
#include "cprof.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "%s: %s\n", what, cprof_last_error());
    abort();
}

static inline void require_printable(const cp_bytes *text) {
    for (size_t i = 0; i < text->size; i++)
        require(text->data[i] >= ' ' || text->data[i] == '\n', "a control character");
}

// The caller frees it.
static inline char *as_string(const uint8_t *data, size_t size) {
    char *string = calloc(size + 1, 1);
    require(string, "no memory");
    return size ? memcpy(string, data, size) : string;
}
