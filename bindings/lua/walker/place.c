// Lua frames among native ones, and which native frames are the VM's.
#include "frame.h"

#include <dlfcn.h>
#include <errno.h>

// The linker defines these, at the two ends of this library's code.
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

bool cp_lua_is_own_function(uintptr_t address) {
    return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)__etext;
}

// "lua", "lua5.4", "liblua.so.5.4" or "liblua5.4-c++.so.0", but not "luahost" or "lua54.cpython-311.so".
static bool is_only_lua(const char *path) {
    const char *name = basename(path);
    bool is_library = strncmp(name, "lib", 3) == 0;
    if (is_library) name += 3;
    if (strncmp(name, "lua", 3) != 0) return false;
    const char *rest = name + 3 + strspn(name + 3, "0123456789.-");
    return is_library ? strncmp(rest, "so", 2) == 0 || strncmp(rest, "c++", 3) == 0 : !*rest;
}

static int add_program(struct dl_phdr_info *program, __attribute__((unused)) size_t size,
                       __attribute__((unused)) void *context) {
    for (size_t i = 0; i < program->dlpi_phnum; i++)
        if (program->dlpi_phdr[i].p_type == PT_LOAD && program->dlpi_phdr[i].p_flags & PF_X)
            cp_plumbing_add(program->dlpi_addr + program->dlpi_phdr[i].p_vaddr);
    return 1; // it comes first
}

void cp_lua_find_plumbing(void) {
    Dl_info vm;
    cp_plumbing_add((uintptr_t)cp_lua_place);
    if (is_only_lua(program_invocation_name)) dl_iterate_phdr(add_program, NULL);
    if (dladdr((void *)cp_lua_vm.call_sites[0], &vm) && is_only_lua(vm.dli_fname))
        cp_plumbing_add(cp_lua_vm.call_sites[0]);
}

// A linker keeps the objects of one archive together, so a host's own code lies outside these bounds.
static bool is_in_vm(const cp_native_frame *native) {
    uintptr_t address = native->function ? native->function : native->pc;
    return address >= cp_lua_vm.code_start && address <= cp_lua_vm.code_end;
}

static bool calls_c_function(const cp_native_frame *native) {
    for (size_t i = 0; i < CP_LUA_MAX_CALL_SITES && cp_lua_vm.call_sites[i]; i++)
        if (cp_lua_vm.call_sites[i] - native->pc <= 1) return true;
    return false;
}

static bool interprets(const cp_native_frame *native) { return native->function == cp_lua_vm.interpreter; }

// The native frames that remain for a Lua frame: from `first`, and below `limit` on the C stack.
typedef struct {
    cp_native_frame *first, *end;
    uintptr_t limit;
} remaining;

static bool remains(const remaining *natives, const cp_native_frame *native) {
    return native < natives->end && native->sp <= natives->limit;
}

static cp_native_frame *find_interpreter(const remaining *natives) {
    for (cp_native_frame *at = natives->first; remains(natives, at); at++) {
        if (interprets(at)) return at;
        if (calls_c_function(at)) break;
    }
    return NULL;
}

// The newest C function may not have been entered yet, and must not take its caller's place.
static cp_native_frame *find_c_call(const remaining *natives, bool newest, uintptr_t callers_function) {
    for (cp_native_frame *at = natives->first; remains(natives, at); at++) {
        // In 5.4.0 the main loop calls C functions itself, and this one has been taken.
        if (calls_c_function(at) && !(at == natives->first && !newest && interprets(at)))
            return newest && callers_function && at > natives->first && at[-1].function == callers_function ? NULL : at;
        if (newest && interprets(at)) break;
    }
    return NULL;
}

// For a frame with no native one of its own: the collector, or a call that was suspended since it began.
static cp_native_frame *find_vm(const remaining *natives) {
    for (cp_native_frame *at = natives->first; remains(natives, at); at++)
        if (is_in_vm(at)) return at;
    return NULL;
}

// The frames of a coroutine are inside the lua_resume that runs it.
static uintptr_t find_limit(const cp_script_frame *frame, const cp_script_frame *end, const cp_script_frame **until) {
    for (*until = frame; *until < end; ++*until)
        if (cp_lua_frame_of(*until)->starts_coroutine && (*until)->anchor) return (*until)->anchor;
    return UINTPTR_MAX;
}

void cp_lua_place(cp_script_frame *frames, size_t count, cp_native_frame *natives, size_t native_count) {
    for (size_t i = 0; i < native_count; i++)
        if (is_in_vm(&natives[i])) natives[i].plumbing = true;
    if (!cp_lua_vm.interpreter || !native_count) return;

    remaining left = {natives, natives + native_count};
    const cp_script_frame *limited_until = NULL;
    uintptr_t lowest = 0;
    for (cp_script_frame *frame = frames; frame < frames + count; frame++) {
        if (!limited_until || frame > limited_until) left.limit = find_limit(frame, frames + count, &limited_until);
        cp_lua_frame_kind kind = cp_lua_frame_of(frame)->kind;
        cp_native_frame *found = NULL;
        if (kind == CP_LUA_FUNCTION) {
            if ((found = find_interpreter(&left))) left.first = found;
        } else if (kind < CP_LUA_COLLECTOR) {
            bool newest = frame == frames;
            uintptr_t callers = count > 1 && frames[1].c_function != frames->c_function ? frames[1].c_function : 0;
            if ((found = find_c_call(&left, newest, callers))) left.first = interprets(found) ? found : found + 1;
        }
        if (!found) found = find_vm(&left);
        if (found) frame->anchor = found->sp;
        if (frame->anchor) lowest = frame->anchor = CP_MAX(frame->anchor, lowest);
    }
}
