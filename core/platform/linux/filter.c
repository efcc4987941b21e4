// A filter only jumps forward, so one pass finds every verdict that a call can reach.
#include "platform/linux/filter.h"

#include "platform/memory.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#ifdef __x86_64__
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

// What the accumulator may hold at a step, as a set. It is empty where the call cannot get.
enum { CALL = 1, ARCHITECTURE = 2, OTHER = 4 };

static bool kills(const struct sock_filter *step, long call) {
    uint32_t action = step->k & SECCOMP_RET_ACTION_FULL;
    if (BPF_RVAL(step->code) != BPF_K) return true;
    if (action == SECCOMP_RET_ERRNO) return call == SYS_rt_sigreturn;
    return action == SECCOMP_RET_KILL_PROCESS || action == SECCOMP_RET_KILL_THREAD || action == SECCOMP_RET_TRAP;
}

static uint8_t after(const struct sock_filter *step, uint8_t holds) {
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, nr)) return CALL;
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, arch)) return ARCHITECTURE;
    return BPF_CLASS(step->code) == BPF_JMP ? holds : OTHER;
}

static bool is_met(const struct sock_filter *jump, uint32_t value) {
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    case BPF_JGE:
        return value >= jump->k;
    default:
        return value & jump->k;
    }
}

static bool is_readable(const void *start, size_t size) {
    for (uintptr_t page = (uintptr_t)start / CP_MEMORY_PAGE * CP_MEMORY_PAGE; page < (uintptr_t)start + size;
         page += CP_MEMORY_PAGE)
        if (!cp_page_is_readable(page)) return false;
    return (uintptr_t)start + size > (uintptr_t)start;
}

bool cp_filter_may_kill(const struct sock_fprog *filter, long call) {
    if (!is_readable(filter, sizeof *filter) || filter->len > BPF_MAXINSNS ||
        !is_readable(filter->filter, filter->len * sizeof *filter->filter))
        return false; // the kernel will refuse it
    uint8_t reached[BPF_MAXINSNS + UINT8_MAX + 1] = {OTHER};
    for (size_t i = 0; i < filter->len; i++) {
        const struct sock_filter *step = &filter->filter[i];
        if (!reached[i]) continue;
        uint8_t holds = after(step, reached[i]), *next = &reached[i + 1];
        if (BPF_CLASS(step->code) == BPF_RET) {
            if (kills(step, call)) return true;
        } else if (BPF_CLASS(step->code) != BPF_JMP) {
            *next |= holds;
        } else if (BPF_OP(step->code) == BPF_JA) {
            if (step->k < filter->len - i) next[step->k] |= holds;
        } else if (BPF_SRC(step->code) == BPF_K && (holds == CALL || holds == ARCHITECTURE)) {
            next[is_met(step, holds == CALL ? (uint32_t)call : OWN_ARCHITECTURE) ? step->jt : step->jf] |= holds;
        } else {
            next[step->jt] |= holds;
            next[step->jf] |= holds;
        }
    }
    return false;
}
