#include "base/output.h"
#include "platform/linux/clocks.h"
#include "platform/sandbox.h"
#include "platform/platform.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

const cp_abilities cp_system_can = {.sample = true, .reach_processes = true};

bool cp_process_inspect(int64_t pid, cp_process_info *info) {
    enum {
        STATE = 3,
        PARENT = 4,
        SESSION = 6,
        FLAGS = 9,
        THREADS = 20,
        START_TIME = 22,
        EXIT_CODE = 52
    }; // as proc(5) numbers them
    enum { EXITING = 4 };
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/stat", pid);
    cp_bytes text = {0};
    *info = (cp_process_info){0};
    char *name = cp_read_file(path, &text) == CPROF_OK ? strchr((char *)text.data, '(') : NULL;
    char *name_end = name ? strrchr(name, ')') : NULL, *rest = name_end;
    if (name_end) snprintf(info->name, sizeof info->name, "%.*s", (int)(name_end - name - 1), name + 1);
    for (int field = STATE; rest && (rest = strchr(rest, ' ')); field++) {
        uint64_t value = strtoull(++rest, NULL, 10);
        if (field == STATE) info->ended = *rest == 'Z' || *rest == 'X';
        if (field == STATE) info->stopped = *rest == 'T';
        if (field == PARENT) info->parent = (int64_t)value;
        if (field == SESSION) info->session = (int64_t)value;
        if (field == FLAGS) info->ending = value & EXITING;
        if (field == THREADS) info->threads = (int)value;
        if (field == START_TIME) info->birth = value;
        if (field == EXIT_CODE) info->wait_status = (int)value;
    }
    uint64_t since_boot, born = info->birth * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK));
    if (cp_clock_read(CLOCK_BOOTTIME, &since_boot) && since_boot > born) info->age = since_boot - born;
    bool found = name_end != NULL;
    cp_bytes_free(&text);
    return found;
}

void cp_process_children(int64_t pid, cp_thread_ids *children) {
    char path[320];
    int length = snprintf(path, sizeof path, "/proc/%" PRId64 "/task/", pid);
    DIR *threads = opendir(path);
    if (!threads) return;
    cp_bytes text = {0};
    for (const struct dirent *entry; (entry = readdir(threads));) {
        snprintf(path + length, sizeof path - (size_t)length, "%s/children", entry->d_name);
        if (entry->d_name[0] != '.') cp_read_file(path, &text);
    }
    closedir(threads);
    char *at = (char *)text.data;
    for (int64_t child; at && (child = strtoll(at, &at, 10)) > 0 && CP_PUSH(children, child);) continue;
    cp_bytes_free(&text);
}

bool cp_process_lives(int64_t pid) {
    cp_process_info info;
    return cp_process_inspect(pid, &info) && !(info.ended && info.threads <= 1);
}

bool cp_process_began_with(int64_t pid, const char *variable, const char *value) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/environ", pid);
    cp_bytes all = {0}, wanted = {0};
    cp_bytes_add(&all, "", 1);
    cp_bytes_printf(&wanted, "%c%s=%s%c", 0, variable, value, 0);
    bool found =
        cp_read_file(path, &all) == CPROF_OK && !wanted.failed && memmem(all.data, all.size, wanted.data, wanted.size);
    cp_bytes_free(&all);
    cp_bytes_free(&wanted);
    return found;
}

bool cp_process_owner(int64_t pid, uint32_t *uid, uint32_t *gid) {
    char path[64];
    cp_bytes status = {0};
    snprintf(path, sizeof path, "/proc/%" PRId64 "/status", pid);
    const char *user = cp_read_file(path, &status) == CPROF_OK ? strstr((char *)status.data, "\nUid:") : NULL;
    const char *group = user ? strstr(user, "\nGid:") : NULL;
    if (group) *uid = (uint32_t)strtoul(user + 5, NULL, 10), *gid = (uint32_t)strtoul(group + 5, NULL, 10);
    cp_bytes_free(&status);
    return group;
}

bool cp_process_descends_from(int64_t pid, int64_t ancestor) {
    for (cp_process_info info; cp_process_inspect(pid, &info) && info.parent > 0; pid = info.parent)
        if (info.parent == ancestor) return true;
    return false;
}

void cp_process_arguments(int64_t pid, cp_bytes *arguments) {
    char path[64] = "/proc/self/cmdline";
    if (pid != getpid()) snprintf(path, sizeof path, "/proc/%" PRId64 "/cmdline", pid);
    cp_read_file(path, arguments);
}

int cp_process_watch(int64_t pid) {
    return cp_call_is_allowed(SYS_pidfd_open) ? (int)syscall(SYS_pidfd_open, (int)pid, 0) : -1;
}

bool cp_process_wait_status(int watch, int64_t pid, uint64_t birth, int *wait_status) {
    cp_process_info info;
    if (cp_process_inspect(pid, &info) && info.birth == birth) {
        *wait_status = info.wait_status;
        return info.ended && info.threads <= 1;
    }
    // Since Linux 6.15 the status outlives the reaping. This is its struct pidfd_info, which older headers lack.
    enum { WANT_EXIT = 8 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t exit_code;
    } reaped = {.mask = WANT_EXIT};
    if (ioctl(watch, _IOWR(0xff, 11, reaped), &reaped) != 0 || !(reaped.mask & WANT_EXIT)) return false;
    *wait_status = reaped.exit_code;
    return true;
}
