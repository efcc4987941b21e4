#include "platform/cpu.h"

#include "platform/memory.h"

#include <ucontext.h>

void cp_registers_from_context(cp_registers *registers, const void *context) {
    const mcontext_t *saved = &((const ucontext_t *)context)->uc_mcontext;
    for (int i = 0; i < CP_REGISTER_SP; i++) registers->values[i] = saved->regs[i];
    registers->values[CP_REGISTER_SP] = saved->sp;
    registers->pc = saved->pc;
    registers->known = UINT32_MAX;
}

bool cp_system_call_at(const void *context, cp_system_call *call) {
    const uint32_t svc = 0xd4000001;
    const mcontext_t *saved = &((const ucontext_t *)context)->uc_mcontext;
    *call = (cp_system_call){(long)saved->regs[8], {saved->regs[0], saved->regs[1], saved->regs[2], saved->regs[3]}};
    return cp_page_is_readable(saved->pc) && cp_instruction_at((const uint8_t *)saved->pc) == svc;
}

void cp_system_call_skip(void *context, long result) {
    mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
    saved->pc += CP_SYSTEM_CALL_SIZE;
    saved->regs[0] = (uint64_t)result;
}

// bl, or blr with any register.
bool cp_ends_with_call(const uint8_t code[CP_CALL_SIZE]) {
    uint32_t instruction = cp_instruction_at(code);
    return instruction >> 26 == 0x25 || (instruction & 0xfffffc1f) == 0xd63f0000;
}

// GCC keeps the frame pointer below a function's local variables, so there are none to skip.
size_t cp_prologue_frame_size(__attribute__((unused)) const uint8_t code[CP_PROLOGUE_SIZE]) { return 0; }
