#include "platform/memory.h"

#include "base/bytes.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { COPIES_SIZE = CP_MEMORY_SLOTS * CP_MEMORY_PAGE };

// Writing to a mapped file copies memory safely in one call that, unlike process_vm_readv, no sandbox denies.
bool cp_memory_open_copying(cp_memory *memory) {
    *memory = (cp_memory){.copies_fd = memfd_create("cprof", MFD_CLOEXEC)};
    if (memory->copies_fd < 0) return false;
    void *copies = MAP_FAILED;
    if (ftruncate(memory->copies_fd, COPIES_SIZE) == 0)
        copies = mmap(NULL, COPIES_SIZE, PROT_READ, MAP_SHARED, memory->copies_fd, 0);
    if (copies == MAP_FAILED) {
        close(memory->copies_fd);
        return false;
    }
    madvise(copies, COPIES_SIZE, MADV_DONTFORK);
    memory->copies = copies;
    cp_memory_begin_pass(memory);
    return true;
}

void cp_memory_close(cp_memory *memory) {
    if (!memory->copies) return;
    munmap(memory->copies, COPIES_SIZE);
    close(memory->copies_fd);
    memory->copies = NULL;
}

void cp_memory_begin_pass(cp_memory *memory) {
    if (++memory->pass < CP_MEMORY_PAGE) return;
    memset(memory->tags, 0, sizeof memory->tags);
    memory->pass = 1;
}

// The kernel reads the mask before it rejects the operation, so the error says whether it could.
bool cp_page_is_readable(uintptr_t address) {
    if (address < CP_MEMORY_PAGE) return false;
    int saved = errno;
    bool readable = syscall(SYS_rt_sigprocmask, -1, address & ~(uintptr_t)7, NULL, 8) < 0 && errno == EINVAL;
    errno = saved;
    return readable;
}

static const uint8_t *reach_page(cp_memory *memory, uintptr_t page, bool fresh) {
    size_t slot = cp_memory_slot(page);
    uintptr_t *tag = &memory->tags[slot];
    if (page == 0) return NULL;
    if (memory->copies) {
        size_t offset = slot * CP_MEMORY_PAGE;
        bool copied = *tag == page + memory->pass ||
                      syscall(SYS_pwrite64, memory->copies_fd, page, CP_MEMORY_PAGE, offset) == CP_MEMORY_PAGE;
        *tag = copied ? page + memory->pass : 0;
        return copied ? memory->copies + offset : NULL;
    }
    bool trusted = !fresh && (*tag == page + memory->pass || *tag == page + memory->pass - 1);
    bool readable = trusted || cp_page_is_readable(page);
    *tag = readable ? page + memory->pass : 0;
    return readable ? (const uint8_t *)page : NULL;
}

static bool read_pages(cp_memory *memory, uintptr_t address, uint8_t *out, size_t size, bool fresh) {
    while (size) {
        uintptr_t within = address % CP_MEMORY_PAGE;
        size_t part = CP_MIN(size, CP_MEMORY_PAGE - within);
        const uint8_t *page = reach_page(memory, address - within, fresh);
        if (!page) return false;
        cp_raw_copy(out, page + within, part);
        address += part, out += part, size -= part;
    }
    return true;
}

bool cp_read_slowly(cp_memory *memory, uintptr_t address, void *out, size_t size) {
    return read_pages(memory, address, out, size, false);
}

bool cp_read_fresh(cp_memory *memory, uintptr_t address, void *out, size_t size) {
    return read_pages(memory, address, out, size, true);
}
