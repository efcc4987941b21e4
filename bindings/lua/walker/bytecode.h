// What a function's bytecode and debug information say about lines and names. All of it is safe in a signal handler.
#pragma once
#include "base/bytes.h"
#include "layout.h"

// Small enough that an entry of the name cache fills two cache lines.
typedef struct {
    uint8_t size;
    char text[95];
} cp_lua_name;

// These two append, and cut what does not fit. They return false if there was nothing to append.
bool cp_lua_name_add(cp_lua_name *name, const char *text);
bool cp_lua_name_add_string(cp_memory *memory, cp_lua_name *name, uintptr_t string);

// 0 when unreadable. The bytes follow the vm_string.
size_t cp_lua_string_size(cp_memory *memory, uintptr_t string);

// The position of the instruction that ends at `pc`, which is -1 before the first.
static inline int cp_lua_position(const vm_proto *proto, uintptr_t pc) {
    return (int)((intptr_t)(pc - proto->code) / 4) - 1;
}
// 0 when unknown.
int cp_lua_line(cp_memory *memory, const vm_proto *proto, int position);
// The register that holds the function which the instruction calls, or -1 if it is no plain call.
int cp_lua_called_register(cp_memory *memory, const vm_proto *proto, int position);

// Each of these appends to `name`, and returns false if it found none.
bool cp_lua_name_upvalue(cp_memory *memory, const vm_proto *proto, int index, cp_lua_name *name);
// Whatever the instruction calls.
bool cp_lua_name_callee(cp_memory *memory, const vm_proto *proto, int position, cp_lua_name *name);
// The variable or field in which `parent` puts the function that it defines as its child `index`.
bool cp_lua_name_child(cp_memory *memory, const vm_proto *parent, int index, cp_lua_name *name);
