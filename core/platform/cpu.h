// What cprof needs to know of a CPU. Registers go by their DWARF numbers.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#include "platform/x86_64/cpu.h"
#else
#error "cprof does not support this CPU"
#endif

typedef struct {
    uintptr_t pc;
    uintptr_t values[CP_REGISTER_COUNT];
    uint32_t known; // a bit for each of `values`
} cp_registers;

// From the ucontext_t of a signal handler, or of getcontext.
void cp_registers_from_context(cp_registers *registers, const void *context);

// Whether a call instruction ends at `return_address`, given the CP_CALL_SIZE bytes before it. `target` is where it
// leads, or 0 for an indirect call.
bool cp_call_ends_at(uintptr_t return_address, const uint8_t before[CP_CALL_SIZE], uintptr_t *target);
