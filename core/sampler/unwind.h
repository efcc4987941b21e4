// Native unwinding by rules. It starts in the signal handler, and the recorder finishes it if a rule was missing.
#pragma once
#include "sampler/capture.h"
#include "sampler/modules.h"

// On the thread itself, and safe in a signal handler. `at_call` says that the pc is a return address.
void cp_unwind_own_stack(cp_capture *capture, cp_thread_data *thread, cp_memory *memory, const cp_registers *registers,
                         bool at_call);
// On the recorder's thread, for a capture that says CP_UNWIND_NEEDS_RULE.
void cp_unwind_finish(cp_capture *capture, cp_modules *modules);
// On the recorder's thread, from only a pc and a stack pointer.
void cp_unwind_blocked(cp_native_stack *stack, cp_modules *modules, cp_memory *copying, const cp_registers *registers);
