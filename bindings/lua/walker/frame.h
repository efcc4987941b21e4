// A cp_script_frame of Lua, and the steps that make, name and place it.
#pragma once
#include "bytecode.h"
#include "sampler/language.h"

typedef enum { CP_LUA_FUNCTION, CP_LUA_C_FUNCTION, CP_LUA_C_CLOSURE, CP_LUA_COLLECTOR, CP_LUA_CUT } cp_lua_frame_kind;

typedef struct __attribute__((may_alias)) {
    uintptr_t function; // a closure's address, or a plain C function's
    uint64_t pc : 57;   // of a Lua function: where its current instruction ends
    uint64_t kind : 3;
    uint64_t called_by_instruction : 1; // the current one of the next frame, which is a Lua function
    uint64_t called_by_hook : 1;
    uint64_t called_by_collector : 1;
    uint64_t starts_coroutine : 1; // and so its anchor is in lua_resume's protected call
} cp_lua_frame;

_Static_assert(sizeof(cp_lua_frame) == sizeof((cp_script_frame){0}.data), "fits the language's own words");

static inline const cp_lua_frame *cp_lua_frame_of(const cp_script_frame *frame) {
    return (const cp_lua_frame *)frame->data;
}

// The notes of a walk, which are cleared for each.
typedef struct __attribute__((may_alias)) {
    uintptr_t globals[4];             // of the states on this stack, leaf first
    uintptr_t source, source_hash;    // the latest chunk name hashed
    uintptr_t function, function_key; // the latest Lua function identified
} cp_lua_notes;

_Static_assert(sizeof(cp_lua_notes) <= CP_WALK_NOTES * sizeof(uintptr_t), "fits the notes");

static inline cp_lua_notes *cp_lua_notes_of(const cp_walk *walk) { return (cp_lua_notes *)walk->notes; }

static inline bool cp_lua_read_proto(cp_memory *memory, uintptr_t closure, vm_proto *proto) {
    return VM_READ(memory, cp_read_word(memory, closure + offsetof(vm_closure, target)), proto);
}

// ---- calls.c: the frames of one Lua thread

typedef struct {
    uintptr_t thread;
    uintptr_t call;  // the next to be added
    uintptr_t guard; // the next protected call to be met on the C stack
} cp_lua_cursor;

// Adds frames from the cursor on: all, or up to the nearest call that came from C. False drops the sample.
bool cp_lua_add_calls(cp_walk *walk, cp_lua_cursor *cursor, uintptr_t anchor, bool all);
// The coroutine that `thread` runs through coroutine.resume, wrap or the like, or 0.
uintptr_t cp_lua_resumed_by(cp_memory *memory, uintptr_t thread);

// ---- threads.c: which Lua threads run on a system thread

bool cp_lua_walk(cp_walk *walk);

// ---- identity.c

uint64_t cp_lua_identify(cp_walk *walk, const cp_script_frame *frame);
bool cp_lua_describe(cp_walk *walk, const cp_script_frame *frame, cp_description *description);
// Closing a state unloads its C modules, whose addresses may then be reused.
void cp_lua_forget_c_functions(void);
void cp_lua_names_after_fork(void);

// ---- names.c

// Leaves `name` empty if there is none. Returns whether it names this closure alone, rather than all of its code.
// One search may run at a time.
bool cp_lua_find_name(cp_walk *walk, const cp_script_frame *frame, cp_lua_name *name);

// ---- place.c

void cp_lua_place(cp_script_frame *frames, size_t count, cp_native_frame *natives, size_t native_count);
// Makes plumbing of the modules that are nothing but Lua, or this binding.
void cp_lua_find_plumbing(void);
bool cp_lua_is_own_function(uintptr_t address);
