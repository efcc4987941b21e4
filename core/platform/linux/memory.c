#include "platform/memory.h"

#include "platform/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { COPIES_SIZE = CP_MEMORY_SLOTS * CP_MEMORY_PAGE };

// Writing to a mapped file copies memory safely in one call that, unlike process_vm_readv, no sandbox denies.
bool cp_memory_open_copying(cp_memory *memory, size_t slots) {
    *memory = (cp_memory){.copies_fd = cp_call_is_allowed(SYS_memfd_create) ? memfd_create("cprof", MFD_CLOEXEC) : -1,
                          .unused_slots = ~(slots - 1)};
    if (memory->copies_fd < 0) return false;
    bool has_file = ftruncate(memory->copies_fd, COPIES_SIZE) == 0;
    if (!has_file) close(memory->copies_fd), memory->copies_fd = -1;
    void *copies = mmap(NULL, COPIES_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | (has_file ? 0 : MAP_ANONYMOUS),
                        memory->copies_fd, 0);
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

// The kernel reads the mask before it rejects the operation, so the error says whether it could.
bool cp_page_is_readable(uintptr_t address) {
    if (address < CP_MEMORY_PAGE) return false;
    int saved = errno;
    bool readable = syscall(SYS_rt_sigprocmask, -1, address & ~(uintptr_t)7, NULL, 8) < 0 && errno == EINVAL;
    errno = saved;
    return readable;
}

// Slower, but the program's limit on the size of files does not apply.
static bool copy_through_pipe(uintptr_t page, uint8_t *copy) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return false;
    bool copied = syscall(SYS_write, ends[1], page, CP_MEMORY_PAGE) == CP_MEMORY_PAGE &&
                  read(ends[0], copy, CP_MEMORY_PAGE) == CP_MEMORY_PAGE;
    close(ends[0]);
    close(ends[1]);
    return copied;
}

bool cp_memory_copy_page(cp_memory *memory, uintptr_t page, size_t offset) {
    long copied = syscall(SYS_pwrite64, memory->copies_fd, page, CP_MEMORY_PAGE, offset);
    if (copied == CP_MEMORY_PAGE || (copied < 0 && errno == EFAULT)) return copied == CP_MEMORY_PAGE;
    return copy_through_pipe(page, memory->copies + offset);
}
