#include "platform/cpu.h"

#include <string.h>
#include <ucontext.h>

void cp_registers_from_context(cp_registers *registers, const void *context) {
    static const uint8_t in_dwarf_order[CP_REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                              REG_R12, REG_R13, REG_R14, REG_R15};
    const greg_t *saved = ((const ucontext_t *)context)->uc_mcontext.gregs;
    for (int i = 0; i < CP_REGISTER_COUNT; i++) registers->values[i] = (uintptr_t)saved[in_dwarf_order[i]];
    registers->pc = (uintptr_t)saved[REG_RIP];
    registers->known = (1u << CP_REGISTER_COUNT) - 1;
}

// The instruction leaves the address of the next one in rcx.
bool cp_system_call_at(const void *context, cp_system_call *call) {
    const greg_t *saved = ((const ucontext_t *)context)->uc_mcontext.gregs;
    *call = (cp_system_call){saved[REG_RAX], {saved[REG_RDI], saved[REG_RSI], saved[REG_RDX], saved[REG_R10]}};
    return saved[REG_RCX] == saved[REG_RIP] + CP_SYSTEM_CALL_SIZE;
}

void cp_system_call_skip(void *context, long result) {
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    saved[REG_RIP] += CP_SYSTEM_CALL_SIZE;
    saved[REG_RAX] = result;
}

// The length of an indirect call (opcode ff /2) with this operand, or 0 if it is another instruction.
static int indirect_call_length(uint8_t modrm, uint8_t sib) {
    int mod = modrm >> 6, base = modrm & 7;
    if ((modrm >> 3 & 7) != 2) return 0;
    if (mod == 3) return 2;
    int length = base == 4 ? 3 : 2;
    if (mod == 0) return length + ((base == 4 ? sib & 7 : base) == 5 ? 4 : 0);
    return length + (mod == 1 ? 1 : 4);
}

bool cp_ends_with_call(const uint8_t code[CP_CALL_SIZE]) {
    const uint8_t *end = code + CP_CALL_SIZE;
    for (int length = 2; length <= 7; length++)
        if (end[-length] == 0xff && indirect_call_length(end[1 - length], length > 2 ? end[2 - length] : 0) == length)
            return true;
    return end[-5] == 0xe8;
}

// Looks for `sub $size, %rsp`.
size_t cp_prologue_frame_size(const uint8_t code[CP_PROLOGUE_SIZE]) {
    for (const uint8_t *at = code; at + 7 <= code + CP_PROLOGUE_SIZE && *at != 0xe8; at++) {
        if (at[0] != 0x48 || at[2] != 0xec || (at[1] != 0x83 && at[1] != 0x81)) continue;
        int32_t size = at[3] < 128 ? at[3] : 0;
        if (at[1] == 0x81) memcpy(&size, at + 3, sizeof size);
        return size > 0 ? (size_t)size : 0;
    }
    return 0;
}
