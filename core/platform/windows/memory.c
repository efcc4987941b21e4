#include "platform/memory.h"

#include "platform/pages.h"

#include <windows.h>

void *cp_reserve_memory(size_t size) { return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

// They stay committed, since committing them again could fail. Unlocking pages that are not locked takes them out of
// RAM.
void cp_discard_memory(void *start, size_t size) {
    memset(start, 0, size);
    VirtualUnlock(start, size);
}

void *cp_shared_create(size_t size, int64_t *id) { return *id = -1, cp_reserve_memory(size); }

bool cp_memory_open_copying(cp_memory *memory, size_t slots) {
    *memory = (cp_memory){.pass = 1, .copies = cp_reserve_memory(slots * CP_MEMORY_PAGE), .unused_slots = ~(slots - 1)};
    return memory->copies;
}

void cp_memory_close(cp_memory *memory) {
    if (memory->copies) VirtualFree(memory->copies, 0, MEM_RELEASE);
    memory->copies = NULL;
}

bool cp_memory_copy_page(cp_memory *memory, uintptr_t page, size_t offset) {
    return ReadProcessMemory(GetCurrentProcess(), (void *)page, memory->copies + offset, CP_MEMORY_PAGE, NULL);
}

bool cp_page_is_readable(uintptr_t address) {
    return ReadProcessMemory(GetCurrentProcess(), (void *)address, &(char){0}, 1, NULL);
}

void cp_wipe_on_fork(__attribute__((unused)) void *start, __attribute__((unused)) size_t size) {}
