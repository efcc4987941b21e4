// Which Lua threads run on a system thread, and in what order.
//
// Lua does not record who resumed a coroutine. But lua_resume, like lua_pcall, leaves a record on the C stack, which
// is recognised by a signature and lies beside its lua_State. Reading the stack from the leaf up finds them all, of any
// state and however they were resumed. Dead records remain too; a live one is that which its lua_State points to.
#include "frame.h"
#include "states.h"
#include "trace.h"

enum { SCAN_LIMIT = 512 << 10, BLOCK_WORDS = 32, MAX_UNFINISHED = 6, MAX_NESTING = 200 };

typedef struct {
    cp_walk *walk;
    cp_lua_cursor unfinished[MAX_UNFINISHED]; // threads with more frames further out, in the order met
    size_t unfinished_count;
    uintptr_t last_main; // the latest main thread met
    uint64_t page;
} search;

static cp_lua_cursor *find_unfinished(search *found, uintptr_t thread) {
    for (size_t i = 0; i < found->unfinished_count; i++)
        if (found->unfinished[i].thread == thread) return &found->unfinished[i];
    return NULL;
}

static bool begin_thread(search *found, uintptr_t address, cp_lua_cursor *cursor) {
    cp_memory *memory = found->walk->memory;
    vm_thread thread;
    if (!VM_READ(memory, address, &thread)) return false;
    *cursor = (cp_lua_cursor){address, thread.call, cp_read_word(memory, address + cp_lua_vm.guard)};
    if (cp_read_word(memory, thread.global + cp_lua_vm.main_thread) == address) found->last_main = address;

    if (found->walk->own_thread && cursor->guard) cp_lua_trace_sampled(address);

    cp_lua_notes *notes = cp_lua_notes_of(found->walk);
    size_t at = 0;
    while (at < CP_COUNT(notes->globals) - 1 && notes->globals[at] && notes->globals[at] != thread.global) at++;
    notes->globals[at] = thread.global;
    return found->page || cp_lua_page_of(thread.global, address, &found->page);
}

// Adds a thread's innermost frames, and keeps the rest for later.
static bool add_innermost(search *found, cp_lua_cursor cursor, uintptr_t anchor) {
    if (found->unfinished_count == MAX_UNFINISHED || !cp_lua_add_calls(found->walk, &cursor, anchor, false))
        return false;
    found->unfinished[found->unfinished_count++] = cursor;
    return true;
}

// C code in a coroutine may call a function on the main thread with no protection, and so with no record.
static bool add_unprotected_callback(search *found, const vm_thread *coroutine, uintptr_t anchor) {
    cp_memory *memory = found->walk->memory;
    uintptr_t main = cp_read_word(memory, coroutine->global + cp_lua_vm.main_thread);
    vm_call call;
    cp_lua_cursor cursor;
    if (found->last_main == main || !VM_READ(memory, cp_read_word(memory, main + offsetof(vm_thread, call)), &call) ||
        call.status & (VM_CALL_IS_C | cp_lua_vm.in_hook))
        return true;
    return begin_thread(found, main, &cursor) && add_innermost(found, cursor, anchor);
}

static bool add_guarded(search *found, uintptr_t guard) {
    cp_memory *memory = found->walk->memory;
    uintptr_t address = cp_read_word(memory, guard + cp_lua_vm.guard_thread), outer = cp_read_word(memory, guard);
    cp_lua_cursor *known = find_unfinished(found, address);
    if (known) {
        if (known->guard != guard) return true;
        known->guard = outer;
        if (!cp_lua_add_calls(found->walk, known, guard, !outer)) return false;
        if (!outer) memmove(known, known + 1, (found->unfinished + --found->unfinished_count - known) * sizeof *known);
        return true;
    }
    uintptr_t innermost;
    vm_thread thread;
    if (!cp_read_fresh(memory, address + cp_lua_vm.guard, &innermost, sizeof innermost) || innermost != guard ||
        !VM_READ(memory, address, &thread) || (thread.type | VM_COLLECTABLE) != VM_THREAD)
        return true;
    bool is_main = cp_read_word(memory, thread.global + cp_lua_vm.main_thread) == address;
    cp_lua_cursor cursor;
    if ((!is_main && !add_unprotected_callback(found, &thread, guard)) || !begin_thread(found, address, &cursor))
        return false;
    cursor.guard = outer;
    return outer ? add_innermost(found, cursor, guard) : cp_lua_add_calls(found->walk, &cursor, guard, true);
}

// Moves `at` past what was read.
static bool scan(search *found, uintptr_t *at, uintptr_t end) {
    uintptr_t block[BLOCK_WORDS], signature = cp_lua_vm.guard_signature, sp = *at;
    for (*at -= *at % sizeof block; *at < end && VM_READ(found->walk->memory, *at, &block); *at += sizeof block)
        for (size_t i = 0; i < BLOCK_WORDS; i++) {
            if (block[i] != signature) continue;
            uintptr_t guard = *at + i * sizeof *block - VM_GUARD_SIGNATURE;
            if (guard >= sp && !add_guarded(found, guard)) return false;
        }
    return true;
}

// Without records, only coroutines that are the argument of their resumer can be found.
static bool add_with_coroutines(search *found, uintptr_t main, bool follow) {
    cp_memory *memory = found->walk->memory;
    size_t depth = 0;
    for (uintptr_t at = main; follow && depth < MAX_NESTING && (at = cp_lua_resumed_by(memory, at));) depth++;
    do {
        uintptr_t thread = main;
        for (size_t i = 0; i < depth; i++) thread = cp_lua_resumed_by(memory, thread);
        cp_lua_cursor cursor;
        if (!begin_thread(found, thread, &cursor) || !cp_lua_add_calls(found->walk, &cursor, cursor.guard, true))
            return false;
    } while (depth--);
    return true;
}

// The states that the scan missed: those called with no protection, on a stack of the program's making, or from the
// part of the thread's stack that begins at `unread`.
static bool add_missed(search *found, uintptr_t unread, bool scanned, bool on_own_stack) {
    const cp_thread_data *thread = found->walk->thread;
    cp_memory *memory = found->walk->memory;
    bool all_read = unread >= thread->stack_high;
    for (const cp_lua_state *state = cp_lua_first_state(); state; state = state->next) {
        uintptr_t main = (uintptr_t)state->main;
        bool at_home = state->home == thread->handle;
        if ((all_read && !at_home) || main == found->last_main) continue;
        uintptr_t guard = cp_read_word(memory, main + cp_lua_vm.guard);
        bool here = guard ? (guard >= unread && guard < thread->stack_high) || (at_home && !on_own_stack) : at_home;
        if (here && !add_with_coroutines(found, main, !scanned)) return false;
    }
    return true;
}

bool cp_lua_walk(cp_walk *walk) {
    search found = {.walk = walk};
    *cp_lua_notes_of(walk) = (cp_lua_notes){0};
    const cp_thread_data *thread = walk->thread;
    uintptr_t sp = walk->registers->values[CP_REGISTER_SP];
    bool on_own_stack = sp >= thread->stack_low && sp < thread->stack_high;
    bool scanned = on_own_stack && cp_lua_vm.guard_signature;
    uintptr_t unread = on_own_stack ? sp : thread->stack_low;

    if (scanned && !scan(&found, &unread, CP_MIN(thread->stack_high, sp + SCAN_LIMIT))) return false;
    for (size_t i = 0; i < found.unfinished_count; i++)
        if (!cp_lua_add_calls(walk, &found.unfinished[i], found.unfinished[i].guard, true)) return false;
    if (!found.last_main && !add_missed(&found, unread, scanned, on_own_stack || !sp)) return false;
    if (found.page) walk->page = found.page;
    return true;
}
