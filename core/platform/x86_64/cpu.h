#pragma once
#include <stddef.h>

enum { CP_REGISTER_FP = 6, CP_REGISTER_SP = 7, CP_REGISTER_COUNT = 16, CP_RED_ZONE = 128 };
enum { CP_CALL_SIZE = 8, CP_PROLOGUE_SIZE = 96 };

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
