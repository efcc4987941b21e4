// The counter "resident memory", in bytes, on the main thread.
#pragma once
#include "sampler/sampler.h"

typedef struct {
    int file; // kept open; -1 when not
    uint64_t bytes;
    uint64_t read, written; // when
} cp_resident;

// Writes the counter if it is due, or `always`.
void cp_resident_note(cp_sampler *sampler, bool always);
void cp_resident_close(cp_resident *resident);
