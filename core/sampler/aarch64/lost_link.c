// The leaf's caller did save its own return address, a little way up the stack, and the call before that address names
// it. A word counts as that address only if the function so named calls the leaf, and would have saved it just there.
#include "sampler/link_register.h"

#include "platform/plugin.h"

#include <unistd.h>

enum { FARTHEST_SLOT = 512, LONGEST_FUNCTION = 8 << 10 };

static uintptr_t libc_syscall; // to which the preloaded wrapper jumps

__attribute__((constructor(101))) static void find_syscall(void) {
    libc_syscall = (uintptr_t)cp_libc_function("syscall");
}

// Where the call before `return_address` leads, through a stub if there is one; or 0.
static uintptr_t callee(cp_modules *modules, cp_memory *copying, uintptr_t return_address) {
    uint8_t call[CP_DIRECT_CALL_SIZE], stub[CP_INSTRUCTION_SIZE + CP_STUB_SIZE];
    if (!cp_read(&modules->memory, return_address - sizeof call, call, sizeof call)) return 0;
    uintptr_t target = cp_direct_call_target(return_address, call);
    if (!target || !cp_read(&modules->memory, target - CP_INSTRUCTION_SIZE, stub, sizeof stub)) return 0;
    const uint8_t *code = stub + CP_INSTRUCTION_SIZE;
    if (cp_is_stub(code)) target = cp_read_word(copying, cp_stub_slot(target, code));
    return target == (uintptr_t)syscall ? libc_syscall : target;
}

static bool saves_link_at(cp_modules *modules, uintptr_t function, uintptr_t pc, uintptr_t offset) {
    cp_rule rule;
    if (!cp_rule_find(pc, &rule)) rule = cp_modules_learn_rule(modules, pc);
    if (rule.flags & (CP_RULE_NONE | CP_RULE_OUTERMOST | CP_RULE_PC_IN_LINK | CP_RULE_CFA_LOADED)) return false;
    int64_t saved = (rule.flags & CP_RULE_PC_FAR_FROM_CFA ? 0 : rule.cfa_offset) + rule.pc_offset;
    return pc - rule.function_distance == function && rule.base == CP_REGISTER_SP && saved == (int64_t)offset;
}

uintptr_t cp_find_lost_link(cp_modules *modules, cp_memory *copying, const cp_native_frame *leaf) {
    cp_rule rule;
    if (!cp_rule_find(leaf->pc, &rule) || !(rule.flags & CP_RULE_PC_IN_LINK) || rule.base != CP_REGISTER_SP) return 0;
    uintptr_t callers_sp = leaf->sp + rule.cfa_offset;
    for (uintptr_t offset = 0; offset < FARTHEST_SLOT; offset += sizeof offset) {
        uintptr_t word = cp_plain_return_address(cp_read_word(copying, callers_sp + offset));
        uintptr_t caller = cp_modules_find(modules, word) ? callee(modules, copying, word) : 0;
        const cp_module *module = cp_modules_find(modules, caller);
        if (!module) continue;
        uintptr_t end = CP_MIN(caller + LONGEST_FUNCTION, module->end);
        for (uintptr_t link = caller + CP_INSTRUCTION_SIZE; link <= end; link += CP_INSTRUCTION_SIZE)
            if (callee(modules, copying, link) == leaf->function && saves_link_at(modules, caller, link - 1, offset))
                return link;
    }
    return 0;
}
