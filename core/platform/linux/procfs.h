// Small files of /proc.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Reads the start of /proc/self/task/TID/NAME as a string. With `kept`, the descriptor there is reused, or stored there
// if descriptors are not scarce. On failure errno says why.
bool cp_task_file_read(int64_t tid, const char *name, int *kept, char *text, size_t size);
// The number on a line of a thread's `status`, such as "\nSigBlk:". That file has no bound, for it lists every group.
bool cp_task_status_read(int64_t tid, const char *label, int base, uint64_t *number);
// Whether enough descriptors are left for this one to stay open.
bool cp_descriptor_is_spare(int fd);
