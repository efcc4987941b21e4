// Keys and descriptions of frames. A function's name is sought once and then kept, so that all its frames agree.
#include "base/map.h"
#include "frame.h"

#include <stdatomic.h>

enum { CACHE_SETS = 2048, CACHE_WAYS = 4, SOURCE_HASHED = 1024, SOURCE_SHOWN = 45 };

typedef struct {
    _Atomic uint64_t identity; // 0 while the rest is being written
    _Atomic uint64_t name_hash;
    _Atomic uintptr_t only_closure; // or 0, if the name holds for every closure of this code
    cp_lua_name name;
} cached_name;

static cached_name cache[CACHE_SETS][CACHE_WAYS];
static atomic_flag searching = ATOMIC_FLAG_INIT; // never waited for: the loser drops its sample
static _Atomic uint64_t c_function_era;

void cp_lua_forget_c_functions(void) { c_function_era++; }
void cp_lua_names_after_fork(void) { atomic_flag_clear(&searching); }

static const cached_name *find_or_search(cp_walk *walk, const cp_script_frame *frame, uint64_t identity) {
    static unsigned evictions;
    cached_name *set = cache[identity % CACHE_SETS], *entry = NULL;
    for (size_t i = 0; i < CACHE_WAYS; i++) {
        uint64_t present = set[i].identity;
        if (present == identity) return &set[i];
        if (!present && !entry) entry = &set[i];
    }
    if (atomic_flag_test_and_set(&searching)) return NULL;
    if (!entry) entry = &set[evictions++ % CACHE_WAYS];
    entry->identity = 0;
    entry->only_closure = cp_lua_find_name(walk, frame, &entry->name) ? cp_lua_frame_of(frame)->function : 0;
    entry->name_hash = cp_hash(0, entry->name.text, entry->name.size);
    entry->identity = identity;
    atomic_flag_clear(&searching);
    return entry;
}

// Gives the name's hash, and the name too unless `name` is NULL.
static bool look_up(cp_walk *walk, const cp_script_frame *frame, uint64_t identity, uint64_t *hash, cp_lua_name *name) {
    uintptr_t closure = cp_lua_frame_of(frame)->function;
    const cached_name *entry = find_or_search(walk, frame, identity |= UINT64_C(1) << 63);
    if (entry && entry->only_closure && entry->only_closure != closure)
        entry = find_or_search(walk, frame, identity = cp_mix(identity, closure) | UINT64_C(1) << 63);
    if (!entry) return false;
    *hash = entry->name_hash;
    if (name) cp_raw_copy(name, &entry->name, sizeof *name);
    atomic_thread_fence(memory_order_acquire);
    return entry->identity == identity;
}

static uint64_t hash_source(cp_walk *walk, uintptr_t source) {
    cp_lua_notes *notes = cp_lua_notes_of(walk);
    if (source == notes->source) return notes->source_hash;
    size_t size = cp_lua_string_size(walk->memory, source), hashed = CP_MIN(size, SOURCE_HASHED);
    uint64_t hash = size;
    char piece[128];
    for (size_t at = 0; at < hashed; at += sizeof piece) {
        size_t part = CP_MIN(sizeof piece, hashed - at);
        if (cp_read(walk->memory, source + sizeof(vm_string) + at, piece, part)) hash = cp_hash(hash, piece, part);
    }
    notes->source = source;
    return notes->source_hash = hash;
}

// By content, for addresses are reused, and so that code loaded again or in another state keeps its name.
// Only the address tells apart the functions of a single line.
static uint64_t proto_identity(cp_walk *walk, const vm_proto *proto) {
    uint64_t identity = cp_mix(hash_source(walk, proto->source), (uint64_t)proto->first_line << 32 | proto->last_line);
    identity = cp_mix(identity, (uint64_t)proto->code_size << 32 | proto->constant_count);
    return proto->first_line && proto->first_line == proto->last_line ? cp_mix(identity, proto->code) : identity;
}

// One C function may serve many closures, as in bindings to other languages, so each place that calls one names it.
static uint64_t c_identity(cp_walk *walk, const cp_script_frame *frame) {
    uint64_t identity = cp_mix(c_function_era, frame->c_function);
    const cp_lua_frame *own = cp_lua_frame_of(frame), *caller = cp_lua_frame_of(frame + 1);
    vm_proto proto;
    if (own->kind == CP_LUA_C_CLOSURE && own->called_by_instruction && frame->c_function != cp_lua_vm.wrap &&
        cp_lua_read_proto(walk->memory, caller->function, &proto))
        return cp_mix(identity + proto_identity(walk, &proto), caller->pc - proto.code);
    return cp_mix(identity, own->called_by_instruction);
}

uint64_t cp_lua_identify(cp_walk *walk, const cp_script_frame *frame) {
    const cp_lua_frame *own = cp_lua_frame_of(frame);
    uint64_t name_hash;
    if (own->kind >= CP_LUA_COLLECTOR) return cp_mix(CP_FRAME_LUA, own->kind);
    if (own->kind != CP_LUA_FUNCTION) {
        if (!look_up(walk, frame, c_identity(walk, frame), &name_hash, NULL)) return 0;
        return cp_mix(name_hash + own->called_by_instruction, frame->c_function);
    }
    cp_lua_notes *notes = cp_lua_notes_of(walk);
    if (own->function != notes->function) {
        vm_proto proto;
        if (!cp_lua_read_proto(walk->memory, own->function, &proto)) return 0;
        uint64_t identity = proto_identity(walk, &proto);
        if (!look_up(walk, frame, identity, &name_hash, NULL)) return 0;
        notes->function = own->function;
        notes->function_key = identity + name_hash - proto.code; // so that adding a pc adds its offset
    }
    return cp_mix(CP_FRAME_LUA, notes->function_key + own->pc);
}

static void append(char *text, uint32_t *size, cp_text more) {
    memcpy(text + *size, more.data, more.size);
    *size += more.size;
}

// A chunk's name is "@file", "=label", or else its code, of which the start is shown as in Lua's messages.
static bool describe_source(cp_memory *memory, uintptr_t source, cp_description *description) {
    size_t size = cp_lua_string_size(memory, source);
    uintptr_t bytes = source + sizeof(vm_string);
    char start[SOURCE_SHOWN] = "";
    size_t shown = CP_MIN(size, sizeof start);
    if (!cp_read(memory, bytes, start, shown)) return false;
    if (start[0] == '@' || start[0] == '=') {
        description->file_size = CP_MIN(size - 1, sizeof description->file);
        return cp_read(memory, bytes + 1, description->file, description->file_size);
    }
    if (!source) {
        append(description->file, &description->file_size, cp_text_of("?"));
        return true;
    }
    const char *line_end = memchr(start, '\n', shown);
    if (line_end) shown = line_end - start;
    append(description->file, &description->file_size, cp_text_of("[string \""));
    append(description->file, &description->file_size, (cp_text){start, shown});
    append(description->file, &description->file_size, cp_text_of(shown < size ? "...\"]" : "\"]"));
    return true;
}

bool cp_lua_describe(cp_walk *walk, const cp_script_frame *frame, cp_description *description) {
    const cp_lua_frame *own = cp_lua_frame_of(frame);
    cp_lua_name name = {0};
    uint64_t name_hash;
    if (own->kind >= CP_LUA_COLLECTOR) {
        description->kind = CP_FRAME_INVENTED;
        cp_lua_name_add(&name, own->kind == CP_LUA_CUT ? "[truncated]" : "[gc]");
    } else if (own->kind == CP_LUA_FUNCTION) {
        vm_proto proto;
        if (!cp_lua_read_proto(walk->memory, own->function, &proto) ||
            !look_up(walk, frame, proto_identity(walk, &proto), &name_hash, &name) ||
            !describe_source(walk->memory, proto.source, description))
            return false;
        description->kind = CP_FRAME_LUA;
        description->first_line = CP_MAX(proto.first_line, 1);
        description->line = cp_lua_line(walk->memory, &proto, cp_lua_position(&proto, own->pc));
    } else {
        if (!look_up(walk, frame, c_identity(walk, frame), &name_hash, &name)) return false;
        // One that only C calls, and Lua has no name for, is better known by its symbol.
        bool hidden = (!name.size && !own->called_by_instruction) || cp_lua_is_own_function(frame->c_function);
        description->kind = CP_FRAME_NATIVE;
        description->flags = hidden ? CP_FUNCTION_PLUMBING : CP_FUNCTION_SCRIPT_CALLED;
    }
    if (!name.size) cp_lua_name_add(&name, "anonymous");
    append(description->name, &description->name_size, (cp_text){name.text, name.size});
    return true;
}
