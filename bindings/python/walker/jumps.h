// Finds the code that a C function goes on to without a call: the rarely run part that the compiler split off, or the
// function that it ends by calling. A stack shows such code in the function's place.
#pragma once
#include "base/map.h"
#include "sampler/language.h"

typedef struct {
    cp_memory *memory;
    uintptr_t base;
    CP_ARRAY(int32_t) table; // from the unwind data: pairs, each starting with a function's offset from `base`
    cp_map exported;
} cp_py_jumps;

typedef void cp_py_jump_found(void *context, uintptr_t target, cp_jump_kind kind);

void cp_py_jumps_open(cp_py_jumps *jumps, const cp_module_layout *module, cp_memory *memory);
// Leaves out what the module exports, which anyone may have called.
void cp_py_jumps_from(const cp_py_jumps *jumps, uintptr_t function, cp_py_jump_found *found, void *context);
void cp_py_jumps_close(cp_py_jumps *jumps);
