// Clocks, threads and processes. Each system implements this folder's headers in a folder of its own.
#pragma once
#include "base/bytes.h"

// These four are safe in a signal handler.
uint64_t cp_now(void);
uint64_t cp_unix_now(void);
int64_t cp_thread_id(void);
// CPU time since that thread of this process began. False if it has ended, or the system keeps no such clock.
bool cp_thread_cpu_time(int64_t tid, uint64_t *cpu);

// Of all threads, those that have ended too.
uint64_t cp_process_cpu_time(void);

typedef struct {
    int64_t tid;
    uintptr_t handle; // its pthread_t; 0 while unknown
    // [stack_low, stack_high) is known to be mapped stack. The low bound follows the thread down.
    uintptr_t stack_low, stack_high;
} cp_thread_data;

// Works on any thread of this process, without its help. Call it again while the handle is unknown.
void cp_thread_data_find(cp_thread_data *thread, int64_t tid);
// On the thread itself, and safe in a signal handler: whether all from `sp` to stack_high can be read.
bool cp_thread_data_covers(cp_thread_data *thread, uintptr_t sp);

typedef CP_ARRAY(int64_t) cp_thread_ids;
// Replaces `ids` by those of this process's threads.
bool cp_list_threads(cp_thread_ids *ids);

enum { CP_OS_NAME_SIZE = 64 };
// False if the thread has ended.
bool cp_thread_os_name(int64_t tid, char name[CP_OS_NAME_SIZE]);

typedef enum {
    CP_THREAD_RUNNABLE,
    CP_THREAD_BLOCKED,
    CP_THREAD_GONE,
    CP_THREAD_HIDDEN, // the system will not say
} cp_thread_position;
// Where a thread is blocked, found without disturbing it. `kept` is a descriptor to reuse, or -1; the caller closes it.
cp_thread_position cp_thread_locate(int64_t tid, int *kept, uintptr_t *sp, uintptr_t *pc);

typedef struct {
    int64_t parent;
    uint64_t birth; // tells processes with one pid apart, and survives exec
    int threads;    // that have not ended
    bool ended;     // and not yet reaped, so that `wait_status` is valid
    int wait_status;
} cp_process_info;
bool cp_process_inspect(int64_t pid, cp_process_info *info);
// The arguments of this process, each followed by a NUL.
void cp_process_arguments(cp_bytes *arguments);
