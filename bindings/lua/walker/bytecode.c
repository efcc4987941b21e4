#include "bytecode.h"

enum {
    OP_MOVE = 0,
    OP_LOADK = 3,
    OP_GETUPVAL = 9,
    OP_SETUPVAL = 10,
    OP_GETTABUP = 11,
    OP_GETTABLE = 12,
    OP_GETFIELD = 14,
    OP_SETTABUP = 15,
    OP_SETFIELD = 18,
    OP_SELF = 20,
    OP_MMBIN = 46,
    OP_MMBINK = 48,
    OP_UNM = 49,
    OP_BNOT = 50,
    OP_LEN = 52,
    OP_CONCAT = 53,
    OP_CLOSE = 54,
    OP_JMP = 56,
    OP_EQ = 57,
    OP_LT = 58,
    OP_LE = 59,
    OP_LTI = 62,
    OP_LEI = 63,
    OP_GTI = 64,
    OP_GEI = 65,
    OP_TEST = 66,
    OP_CALL = 68,
    OP_TAILCALL = 69,
    OP_RETURN = 70,
    OP_TFORCALL = 76,
    OP_SETLIST = 78,
    OP_CLOSURE = 79,
    OP_EXTRAARG = 82,
    OP_UNREADABLE = 127,
};

// LOOK_BACK bounds the search for the instruction that filled a register, and QUALIFIERS the dots in a name.
enum { LOOK_BACK = 4096, QUALIFIERS = 2, ITERATOR_REGISTERS = 4, JUMP_BIAS = (1 << 24) - 1 };

typedef union {
    struct {
        uint32_t op : 7, a : 8, c_is_constant : 1, b : 8, c : 8;
    };
    struct {
        uint32_t : 15, wide : 17;
    };
    struct {
        uint32_t : 7, jump : 25;
    };
} instruction;

static instruction instruction_at(cp_memory *memory, const vm_proto *proto, int position) {
    instruction found;
    if (position >= 0 && position < proto->code_size && VM_READ(memory, proto->code + position * sizeof found, &found))
        return found;
    return (instruction){.op = OP_UNREADABLE};
}

size_t cp_lua_string_size(cp_memory *memory, uintptr_t string) {
    vm_string header;
    if (!string || !VM_READ(memory, string, &header)) return 0;
    if ((header.type | VM_COLLECTABLE) == VM_SHORT_STRING) return header.short_size;
    return (header.type | VM_COLLECTABLE) == VM_LONG_STRING ? header.long_size : 0;
}

bool cp_lua_name_add(cp_lua_name *name, const char *text) {
    size_t size = strnlen(text, sizeof name->text - name->size);
    memcpy(name->text + name->size, text, size);
    name->size += size;
    return *text;
}

bool cp_lua_name_add_string(cp_memory *memory, cp_lua_name *name, uintptr_t string) {
    size_t whole = cp_lua_string_size(memory, string), size = CP_MIN(whole, sizeof name->text - name->size);
    if (!whole || !cp_read(memory, string + sizeof(vm_string), name->text + name->size, size)) return false;
    name->size += size;
    return true;
}

// Each instruction has its distance in lines from the one before. Anchors, in order, give absolute lines.
int cp_lua_line(cp_memory *memory, const vm_proto *proto, int position) {
    if (!proto->line_steps || position >= proto->line_step_count) return 0;
    vm_line_anchor from = {-1, proto->first_line};
    for (int low = 0, high = proto->line_anchor_count; low < high;) {
        int middle = low + (high - low) / 2;
        vm_line_anchor anchor;
        if (!VM_READ(memory, proto->line_anchors + middle * sizeof anchor, &anchor)) return 0;
        if (anchor.instruction <= position) {
            from = anchor;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    for (int at = from.instruction + 1; at <= position; at++) {
        int8_t step;
        if (!VM_READ(memory, proto->line_steps + at, &step)) return 0;
        from.line += step;
    }
    return CP_MAX(from.line, 0);
}

int cp_lua_called_register(cp_memory *memory, const vm_proto *proto, int position) {
    instruction call = instruction_at(memory, proto, position);
    if (call.op == OP_TFORCALL) return call.a + ITERATOR_REGISTERS;
    return call.op == OP_CALL || call.op == OP_TAILCALL ? call.a : -1;
}

bool cp_lua_name_upvalue(cp_memory *memory, const vm_proto *proto, int index, cp_lua_name *name) {
    return index < proto->upvalue_count &&
           cp_lua_name_add_string(memory, name,
                                  cp_read_word(memory, proto->upvalues + index * sizeof(vm_upvalue_name)));
}

static bool name_constant(cp_memory *memory, const vm_proto *proto, int index, cp_lua_name *name) {
    vm_value constant;
    return index < proto->constant_count && VM_READ(memory, proto->constants + index * sizeof constant, &constant) &&
           (constant.tag == VM_SHORT_STRING || constant.tag == VM_LONG_STRING) &&
           cp_lua_name_add_string(memory, name, constant.bits);
}

// The variables that are active at an instruction have the first registers, in order.
static bool name_local(cp_memory *memory, const vm_proto *proto, int position, int target, cp_lua_name *name) {
    vm_local local;
    for (int i = 0; i < proto->local_count && VM_READ(memory, proto->locals + i * sizeof local, &local); i++) {
        if (local.start > position) break;
        if (position < local.end && target-- == 0) return cp_lua_name_add_string(memory, name, local.name);
    }
    return false;
}

static bool writes_a(instruction found) {
    unsigned op = found.op;
    return !(op == OP_SETUPVAL || (op >= OP_SETTABUP && op <= OP_SETFIELD) || (op >= OP_MMBIN && op <= OP_MMBINK) ||
             (op >= OP_CLOSE && op <= OP_TEST) || op == OP_SETLIST || op == OP_EXTRAARG);
}

// The instruction that last filled a temporary register; -1 if that depends on a condition, as in `(a or b)()`.
static int find_writer(cp_memory *memory, const vm_proto *proto, int position, int target) {
    int writer = -1, first = CP_MAX(position - LOOK_BACK, 0);
    for (int at = position - 1; at >= first; at--) {
        instruction found = instruction_at(memory, proto, at);
        if (writer < 0 && found.a == target && writes_a(found)) writer = at;
        int landing = at + 1 + (int)found.jump - JUMP_BIAS;
        if (writer >= 0 && found.op == OP_JMP && landing > writer && landing <= position) return -1;
    }
    return writer;
}

static void qualify_by_upvalue(cp_memory *memory, const vm_proto *proto, int index, cp_lua_name *name) {
    uint8_t start = name->size;
    if (!cp_lua_name_upvalue(memory, proto, index, name)) return;
    if (cp_text_equal((cp_text){name->text + start, name->size - start}, cp_text_of("_ENV")))
        name->size = start;
    else
        cp_lua_name_add(name, ".");
}

static bool name_register(cp_memory *memory, const vm_proto *proto, int position, int target, int qualifiers,
                          cp_lua_name *name) {
    if (name_local(memory, proto, position, target, name)) return true;
    int at = find_writer(memory, proto, position, target);
    instruction writer = instruction_at(memory, proto, at);
    switch (writer.op) {
    case OP_MOVE:
        return name_local(memory, proto, at, writer.b, name);
    case OP_GETUPVAL:
        return cp_lua_name_upvalue(memory, proto, writer.b, name);
    case OP_GETTABUP:
        if (qualifiers) qualify_by_upvalue(memory, proto, writer.b, name);
        return name_constant(memory, proto, writer.c, name);
    case OP_GETFIELD:
        if (qualifiers && name_register(memory, proto, at, writer.b, qualifiers - 1, name)) cp_lua_name_add(name, ".");
        return name_constant(memory, proto, writer.c, name);
    case OP_SELF:
        if (writer.c_is_constant) return name_constant(memory, proto, writer.c, name);
        __attribute__((fallthrough));
    case OP_GETTABLE: { // a function with many constants loads the key first
        instruction key = instruction_at(memory, proto, at - 1);
        return key.op == OP_LOADK && key.a == writer.c && name_constant(memory, proto, key.wide, name);
    }
    default:
        return false;
    }
}

static const char *implicit_callee(instruction call) {
    static const char *const arithmetic[] = {"__add",  "__sub",  "__mul", "__mod",  "__pow", "__div",
                                             "__idiv", "__band", "__bor", "__bxor", "__shl", "__shr"};
    static const char *const by_opcode[OP_UNREADABLE + 1] = {
        [OP_GETTABUP... OP_GETFIELD] = "__index",
        [OP_SETTABUP... OP_SETFIELD] = "__newindex",
        [OP_SELF] = "__index",
        [OP_UNM] = "__unm",
        [OP_BNOT] = "__bnot",
        [OP_LEN] = "__len",
        [OP_CONCAT] = "__concat",
        [OP_CLOSE] = "__close",
        [OP_RETURN] = "__close",
        [OP_EQ] = "__eq",
        [OP_LT] = "__lt",
        [OP_LTI] = "__lt",
        [OP_GTI] = "__lt",
        [OP_LE] = "__le",
        [OP_LEI] = "__le",
        [OP_GEI] = "__le",
        [OP_TFORCALL] = "for iterator",
    };
    enum { FIRST_ARITHMETIC_EVENT = 6 };
    unsigned event = call.c - FIRST_ARITHMETIC_EVENT;
    if (call.op >= OP_MMBIN && call.op <= OP_MMBINK && event < CP_COUNT(arithmetic)) return arithmetic[event];
    return by_opcode[call.op] ? by_opcode[call.op] : "";
}

bool cp_lua_name_callee(cp_memory *memory, const vm_proto *proto, int position, cp_lua_name *name) {
    instruction call = instruction_at(memory, proto, position);
    if (call.op == OP_CALL || call.op == OP_TAILCALL) return name_register(memory, proto, position, call.a, 0, name);
    return cp_lua_name_add(name, implicit_callee(call));
}

bool cp_lua_name_child(cp_memory *memory, const vm_proto *parent, int index, cp_lua_name *name) {
    int at = 0;
    instruction made;
    do made = instruction_at(memory, parent, at++);
    while (made.op != OP_UNREADABLE && (made.op != OP_CLOSURE || made.wide != index));
    if (made.op != OP_CLOSURE) return false;
    if (name_local(memory, parent, at, made.a, name)) return true;

    instruction store = instruction_at(memory, parent, at);
    if (store.op == OP_MOVE && store.b == made.a) return name_local(memory, parent, at, store.a, name);
    if (store.op == OP_SETUPVAL && store.a == made.a) return cp_lua_name_upvalue(memory, parent, store.b, name);
    if ((store.op != OP_SETTABUP && store.op != OP_SETFIELD) || store.c_is_constant || store.c != made.a) return false;
    if (store.op == OP_SETTABUP)
        qualify_by_upvalue(memory, parent, store.a, name);
    else if (name_register(memory, parent, at, store.a, QUALIFIERS, name))
        cp_lua_name_add(name, ".");
    return name_constant(memory, parent, store.b, name);
}
