// stepper(f) calls f with the CPU's trap flag set, captures the stack after every instruction as a sample would, and
// prints each distinct stack with its count.
#include "base/map.h"
#include "sampler/capture.h"

#include <lauxlib.h>
#include <signal.h>

enum { MAX_STACKS = 4096, TRAP_FLAG = 0x100 };

static cp_capture capture;
static cp_memory memory;
static cp_thread_data thread;
static uintptr_t notes[CP_MAX_LANGUAGES][CP_WALK_NOTES];
static volatile sig_atomic_t stepping;
static struct {
    uint64_t hash, count;
    char text[2048];
} seen[MAX_STACKS];

static const cp_packed_description *find_description(uint64_t key) {
    const cp_packed_description *found = (const void *)capture.descriptions;
    while (found->key != key) found = (const void *)((const char *)found + cp_packed_size(found));
    return found;
}

static void count_stack(void) {
    const cp_script_stack *stack = &capture.scripts[0];
    uint64_t hash = capture.whole;
    for (size_t i = 0; capture.whole && i < stack->count; i++) hash = cp_mix(hash, stack->frames[i].key);
    size_t at = hash % MAX_STACKS;
    while (seen[at].count && seen[at].hash != hash) at = (at + 1) % MAX_STACKS;
    seen[at].hash = hash;
    if (seen[at].count++) return;
    size_t size = 0;
    for (size_t i = capture.whole ? stack->count : 0; i-- && size < sizeof seen->text - 200;) {
        const cp_packed_description *frame = find_description(stack->frames[i].key);
        size += (size_t)sprintf(seen[at].text + size, "%.*s:%u;", (int)frame->name_size, (const char *)(frame + 1),
                                frame->line);
    }
}

static void on_trap(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info, void *context) {
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    cp_registers registers;
    cp_registers_from_context(&registers, context);
    cp_thread_data_covers(&thread, registers.values[CP_REGISTER_SP]);
    cp_memory_begin_pass(&memory);
    cp_walk walk = {
        .memory = &memory, .thread = &thread, .registers = &registers, .own_thread = true, .capture = &capture};
    cp_capture_scripts(walk, notes);
    count_stack();
}

static int step(lua_State *L) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    cp_thread_data_find(&thread, cp_thread_id());
    stepping = true;
    raise(SIGTRAP);
    lua_call(L, 0, 0);
    stepping = false;
    for (size_t i = 0; i < MAX_STACKS; i++)
        if (seen[i].count) printf("%lu %s\n", (unsigned long)seen[i].count, seen[i].text);
    return 0;
}

int luaopen_stepper(lua_State *L) {
    lua_pushcfunction(L, step);
    return 1;
}
