#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CP_REGISTER_FP = 6, CP_REGISTER_SP = 7, CP_REGISTER_COUNT = 16, CP_RED_ZONE = 128 };
enum { CP_SIGNS_RETURN_ADDRESSES = false, CP_SYSTEM_CALLS_LEAVE_A_TRACE = true };
enum { CP_CALL_SIZE = 8, CP_SYSTEM_CALL_SIZE = 2, CP_PROLOGUE_SIZE = 96 };

// Copies memory that is not ours. A sanitizer in the program would take a memcpy of its stack for an overflow.
static inline void cp_raw_copy(void *to, const void *from, size_t size) {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    if (__builtin_constant_p(size) && size <= 256) {
        __builtin_memcpy(to, from, size);
        return;
    }
#endif
#ifdef __clang_analyzer__
    __builtin_memcpy(to, from, size);
#else
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
#endif
}

typedef enum { CP_JUMP_FAR, CP_JUMP_FAR_IF, CP_JUMP_NEAR } cp_jump_kind;

// Where the instruction at `address` leads if it is a jump that can leave its function; else 0.
static inline uintptr_t cp_jump_target(uintptr_t address, const uint8_t *code, size_t size, cp_jump_kind *kind) {
    if (size >= 2 && code[0] == 0xeb) return *kind = CP_JUMP_NEAR, address + 2 + (uintptr_t)(intptr_t)(int8_t)code[1];
    *kind = size >= 2 && code[0] == 0x0f && (code[1] & 0xf0) == 0x80 ? CP_JUMP_FAR_IF : CP_JUMP_FAR;
    size_t opcode = *kind == CP_JUMP_FAR_IF ? 2 : code[0] == 0xe9;
    int32_t distance;
    if (!opcode || size < opcode + sizeof distance) return 0;
    __builtin_memcpy(&distance, code + opcode, sizeof distance);
    return address + opcode + sizeof distance + (uintptr_t)(intptr_t)distance;
}

enum { CP_DIRECT_CALL_SIZE = 5 };
// Where the bytes before `return_address` lead if they are a call that names its target; else 0.
static inline uintptr_t cp_direct_call_target(uintptr_t return_address, const uint8_t code[CP_DIRECT_CALL_SIZE]) {
    int32_t distance;
    __builtin_memcpy(&distance, code + 1, sizeof distance);
    return code[0] == 0xe8 ? return_address + (uintptr_t)(intptr_t)distance : 0;
}

// A clock of unknown but steady rate, quicker to read than cp_now.
static inline uint64_t cp_ticks(void) { return __builtin_ia32_rdtsc(); }
