#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CP_REGISTER_FP = 29, CP_REGISTER_SP = 31, CP_REGISTER_COUNT = 32, CP_RED_ZONE = 0 };
enum { CP_SIGNS_RETURN_ADDRESSES = true, CP_SYSTEM_CALLS_LEAVE_A_TRACE = false };
// Holds the return address until a function saves it.
#define CP_REGISTER_LINK 30
enum { CP_INSTRUCTION_SIZE = 4, CP_CALL_SIZE = CP_INSTRUCTION_SIZE, CP_PROLOGUE_SIZE = CP_INSTRUCTION_SIZE };
enum { CP_SYSTEM_CALL_SIZE = CP_INSTRUCTION_SIZE };

// Copies memory that is not ours. A sanitizer in the program would take a memcpy of its stack for an overflow.
__attribute__((no_sanitize("address", "thread"))) static inline void cp_raw_copy(void *to, const void *from,
                                                                                 size_t size) {
    typedef uint64_t __attribute__((may_alias, aligned(1))) word;
    // Being volatile, the source keeps the compiler from turning these loops into that call.
    const volatile uint8_t *source = from;
    uint8_t *target = to;
    size_t at = 0;
    for (; at + sizeof(word) <= size; at += sizeof(word))
        *(word *)(target + at) = *(const volatile word *)(source + at);
    for (; at < size; at++) target[at] = source[at];
}

// Without its pointer authentication code. The instruction is xpaclri, which older CPUs take for a nop.
static inline uintptr_t cp_plain_return_address(uintptr_t address) {
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}

static inline uint32_t cp_instruction_at(const uint8_t *code) {
    uint32_t instruction;
    __builtin_memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

// Where b or bl, which count instructions in their low 26 bits, leads from `address`.
static inline uintptr_t cp_branch_target(uintptr_t address, uint32_t instruction) {
    return address + (uintptr_t)(intptr_t)((int32_t)(instruction << 6) >> 4);
}

enum { CP_STUB_SIZE = 4 * CP_INSTRUCTION_SIZE };
// An entry of the PLT: adrp x16, two more, br x17. The resolver's entry is alike, but a push comes just before it.
static inline bool cp_is_stub(const uint8_t *code) {
    return (cp_instruction_at(code) & 0x9f00001f) == 0x90000010 &&
           cp_instruction_at(code + 3 * CP_INSTRUCTION_SIZE) == 0xd61f0220 &&
           cp_instruction_at(code - CP_INSTRUCTION_SIZE) != 0xa9bf7bf0;
}

// Where that entry loads its target from: the page that adrp names, plus ldr's offset.
static inline uintptr_t cp_stub_slot(uintptr_t address, const uint8_t *code) {
    uint32_t adrp = cp_instruction_at(code), ldr = cp_instruction_at(code + CP_INSTRUCTION_SIZE);
    int64_t pages = (int32_t)((adrp >> 5 << 2 | (adrp >> 29 & 3)) << 11) >> 11;
    return (address & ~(uintptr_t)0xfff) + (uintptr_t)(pages * 4096) + (ldr >> 10 & 0xfff) * sizeof(uintptr_t);
}

typedef enum { CP_JUMP_FAR, CP_JUMP_FAR_IF, CP_JUMP_NEAR } cp_jump_kind;

// Where the instruction at `address` leads if it is a jump that can leave its function; else 0.
static inline uintptr_t cp_jump_target(uintptr_t address, const uint8_t *code, size_t size, cp_jump_kind *kind) {
    *kind = CP_JUMP_FAR;
    if (address % CP_INSTRUCTION_SIZE || size < CP_INSTRUCTION_SIZE || cp_instruction_at(code) >> 26 != 0x05) return 0;
    return cp_branch_target(address, cp_instruction_at(code));
}

enum { CP_DIRECT_CALL_SIZE = CP_INSTRUCTION_SIZE };
// Where the bytes before `return_address` lead if they are a call that names its target; else 0.
static inline uintptr_t cp_direct_call_target(uintptr_t return_address, const uint8_t code[CP_DIRECT_CALL_SIZE]) {
    uint32_t instruction = cp_instruction_at(code);
    return instruction >> 26 == 0x25 ? cp_branch_target(return_address - CP_INSTRUCTION_SIZE, instruction) : 0;
}

// A clock of unknown but steady rate, quicker to read than cp_now.
static inline uint64_t cp_ticks(void) {
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
