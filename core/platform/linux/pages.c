#include "platform/pages.h"

#include "platform/sandbox.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

void *cp_reserve_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return NULL;
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

void cp_wipe_on_fork(void *start, size_t size) { madvise(start, size, MADV_WIPEONFORK); }

void cp_discard_memory(void *start, size_t size) {
    if (madvise(start, size, MADV_REMOVE) != 0) madvise(start, size, MADV_DONTNEED);
}

// System V memory, because it needs no descriptor. Once removed, it lasts just as long as someone has it mapped.
void *cp_shared_create(size_t size, int64_t *id) {
    *id = cp_call_is_allowed(SYS_shmget) ? shmget(IPC_PRIVATE, size, 0600 | SHM_NORESERVE) : -1;
    void *memory = *id < 0 ? MAP_FAILED : shmat((int)*id, NULL, 0);
    if (*id >= 0) shmctl((int)*id, IPC_RMID, NULL);
    if (memory == MAP_FAILED) *id = -1, memory = cp_reserve_memory(size);
    if (memory) madvise(memory, size, MADV_DONTFORK);
    return memory;
}

const void *cp_shared_attach(int64_t id, int64_t maker, size_t size) {
    void *memory = id < 0 || id > INT32_MAX ? MAP_FAILED : shmat((int)id, NULL, SHM_RDONLY);
    if (memory == MAP_FAILED) return NULL;
    struct shmid_ds status;
    if (shmctl((int)id, IPC_STAT, &status) != 0 || status.shm_cpid != maker || status.shm_segsz != size) {
        shmdt(memory);
        return NULL;
    }
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

void cp_shared_detach(const void *memory) {
    if (memory) shmdt(memory);
}
