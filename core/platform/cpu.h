// What cprof needs to know of a CPU. Registers go by their DWARF numbers.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#include "platform/x86_64/cpu.h"
#elif defined(__aarch64__)
#include "platform/aarch64/cpu.h"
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

typedef struct {
    long number;
    uintptr_t arguments[4];
} cp_system_call;

// Whether a signal handler's context may have been put back to the start of a system call, and which.
bool cp_system_call_at(const void *context, cp_system_call *call);
// Makes the context go on as if that call had returned `result`.
void cp_system_call_skip(void *context, long result);

// Whether these bytes could be the ones before a return address.
bool cp_ends_with_call(const uint8_t code[CP_CALL_SIZE]);

// How much room a function's first CP_PROLOGUE_SIZE bytes make for local variables, or 0 if they do not say.
size_t cp_prologue_frame_size(const uint8_t code[CP_PROLOGUE_SIZE]);
