// Reading this process's memory through pointers that may be garbage, without ever faulting.
//
// A zeroed cp_memory serves a thread that reads its own data, in a signal handler too. It reads in place, after
// asking the kernel whether the page is mapped, and trusts a page that it read in this pass or the one before. So use
// cp_read_fresh for a pointer that may be stale, and read nothing that another thread could unmap meanwhile.
//
// A copying cp_memory serves any other reader. Each page is copied by the kernel once in a pass, which is always safe.
#pragma once
#include "platform/cpu.h"

enum { CP_MEMORY_PAGE = 4096, CP_MEMORY_SLOTS = 256 };

typedef struct {
    uintptr_t pass;  // from 1, below CP_MEMORY_PAGE
    uint8_t *copies; // a page for each slot; NULL when reading in place
    int copies_fd;
    size_t unused_slots;             // a mask of slot numbers' bits; fewer slots are fewer pages to touch
    uintptr_t tags[CP_MEMORY_SLOTS]; // a page's address, plus the pass that last read it
} cp_memory;

// A copying cp_memory holds a descriptor, so it belongs to the thread that opened it. `slots` is a power of two, up to
// CP_MEMORY_SLOTS.
bool cp_memory_open_copying(cp_memory *memory, size_t slots);
void cp_memory_close(cp_memory *memory);
// Call before the first read of each walk.
void cp_memory_begin_pass(cp_memory *memory);

bool cp_page_is_readable(uintptr_t address);
// To that offset in `copies`.
bool cp_memory_copy_page(cp_memory *memory, uintptr_t page, size_t offset);
bool cp_read_slowly(cp_memory *memory, uintptr_t address, void *out, size_t size);
bool cp_read_fresh(cp_memory *memory, uintptr_t address, void *out, size_t size);

static inline size_t cp_memory_slot(const cp_memory *memory, uintptr_t page) {
    return (page >> 12 ^ page >> 20) % CP_MEMORY_SLOTS & ~memory->unused_slots;
}

static inline bool cp_read(cp_memory *memory, uintptr_t address, void *out, size_t size) {
    uintptr_t within = address % CP_MEMORY_PAGE, page = address - within;
    size_t slot = cp_memory_slot(memory, page);
    if (memory->tags[slot] != page + memory->pass || size > CP_MEMORY_PAGE - within)
        return cp_read_slowly(memory, address, out, size);
    cp_raw_copy(out, memory->copies ? memory->copies + slot * CP_MEMORY_PAGE + within : (const void *)address, size);
    return true;
}

// 0 when unreadable.
static inline uintptr_t cp_read_word(cp_memory *memory, uintptr_t address) {
    uintptr_t word;
    return cp_read(memory, address, &word, sizeof word) ? word : 0;
}
