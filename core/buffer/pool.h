// Which of up to 8,192 slots are taken. Lock-free, so any thread or signal handler can claim and release.
// The lowest free slot is given out, which keeps the memory that is ever touched small. Zeroed, all are free.
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CP_POOL_MAX = 8192 };

typedef struct {
    _Atomic uint64_t taken[CP_POOL_MAX / 64];
} cp_pool;

// `count` is a multiple of 64. False when all are taken.
static inline bool cp_pool_claim(cp_pool *pool, size_t count, size_t *slot) {
    for (size_t word = 0; word < count / 64; word++) {
        uint64_t taken = atomic_load_explicit(&pool->taken[word], memory_order_relaxed);
        while (~taken) {
            *slot = word * 64 + (size_t)__builtin_ctzll(~taken);
            if (atomic_compare_exchange_weak(&pool->taken[word], &taken, taken | (taken + 1))) return true;
        }
    }
    return false;
}

static inline void cp_pool_release(cp_pool *pool, size_t slot) {
    pool->taken[slot / 64] &= ~(UINT64_C(1) << slot % 64);
}

// The first taken slot from `slot` on, or `count`.
static inline size_t cp_pool_next_taken(const cp_pool *pool, size_t count, size_t slot) {
    for (; slot < count; slot = (slot / 64 + 1) * 64) {
        uint64_t taken = pool->taken[slot / 64] >> slot % 64;
        if (taken) return slot + (size_t)__builtin_ctzll(taken);
    }
    return count;
}
