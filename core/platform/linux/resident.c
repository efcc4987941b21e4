#include "platform/linux/procfs.h"
#include "platform/platform.h"

#include <stdlib.h>
#include <unistd.h>

uint64_t cp_process_resident(int *kept) {
    char text[128]; // the size in pages, then the resident pages
    if (!cp_task_file_read(cp_thread_id(), "statm", kept, text, sizeof text)) return 0;
    return strtoull(text + strcspn(text, " "), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}
