// Stacks that are hard to unwind. Each function below main takes a fifth of a second.
#include "common.h"

#include <alloca.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

FRAME void leaf(void) { spin(0.2); }

FRAME void large_frame(void) {
    volatile char room[300000];
    room[0] = 0;
    leaf();
    room[1] = room[0];
}

FRAME void aligned_and_sized_at_run_time(size_t size) {
    _Alignas(64) volatile char aligned[64];
    volatile char *room = alloca(size);
    room[0] = aligned[0] = 0;
    leaf();
    room[1] = aligned[0];
}

FRAME int recurse(int depth) { // NOLINT(misc-no-recursion)
    if (depth)
        recurse(depth - 1);
    else
        leaf();
    NO_TAIL_CALL();
    return depth;
}

FRAME void blocked_leaf(void) {
    volatile char locals[200] = {0};
    poll(NULL, 0, 200);
    locals[0]++;
}

FRAME void blocked(void) {
    blocked_leaf();
    NO_TAIL_CALL();
}

void no_unwind_data(long count);
__asm__(".text\n.globl no_unwind_data\n.type no_unwind_data, @function\nno_unwind_data:\n"
        "push %rbp\nxor %ebp, %ebp\n1: dec %rdi\njnz 1b\npop %rbp\nret\n.size no_unwind_data, .-no_unwind_data\n");

FRAME void assembly(void) {
    for (double end = cpu_now() + 0.2; cpu_now() < end;) no_unwind_data(1000000);
}

// Its unwind data puts its caller's frame where nothing is mapped.
void wrong_unwind_data(long count);
__asm__(".text\n.globl wrong_unwind_data\n.type wrong_unwind_data, @function\nwrong_unwind_data:\n.cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\nmovabs $0x7ffffffff000, %rbp\n.cfi_def_cfa %rbp, 16\n1: dec %rdi\njnz 1b\n"
        "pop %rbp\n.cfi_def_cfa %rsp, 8\nret\n.cfi_endproc\n.size wrong_unwind_data, .-wrong_unwind_data\n");

FRAME void misleading_assembly(void) {
    for (double end = cpu_now() + 0.2; cpu_now() < end;) wrong_unwind_data(1000000);
}

FRAME void rust_function(void) __asm__("_ZN4core3fmt5write17h0123456789abcdefE");
void rust_function(void) { spin(0.2); }

FRAME void on_fibre(void) {
    leaf();
    NO_TAIL_CALL();
}

FRAME void fibre(void) {
    static char stack[1 << 16];
    static ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){stack, 0, sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, on_fibre, 0);
    swapcontext(&outer, &inner);
}

int main(int argc, __attribute__((unused)) char **argv) {
    large_frame();
    aligned_and_sized_at_run_time((size_t)argc * 100);
    recurse(20000);
    blocked();
    assembly();
    misleading_assembly();
    rust_function();
    fibre();
    return 0;
}
