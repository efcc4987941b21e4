// Searches a module's data for the definitions of Python modules and types, and reads their tables of methods. That
// needs no symbols and no GIL, and also finds the built-in modules that have yet to be imported.
#include "c_functions.h"

#include "jumps.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_NAME = 96, MAX_TABLE = 2048, MAX_SEGMENTS = 16, MAX_DATA = 32 << 20 };

typedef struct {
    uintptr_t function;
    uintptr_t owner, name; // C strings
    bool of_module, parses_arguments, shared, doubtful;
    uintptr_t other_name;
    int jumps; // how many lead here from the function in the table
} method;

typedef struct {
    cp_memory *memory;
    struct {
        uintptr_t start, size;
        unsigned flags;
    } segments[MAX_SEGMENTS];
    size_t segment_count;
    CP_ARRAY(method) methods;
    cp_map by_function; // to an index, from 1
    method jumper;      // whose jumps are being followed
    bool trusts_tail_calls;
} search;

static bool lies_in(const search *in, const void *pointer, unsigned flags) {
    for (size_t i = 0; i < in->segment_count; i++)
        if ((uintptr_t)pointer - in->segments[i].start < in->segments[i].size)
            return (in->segments[i].flags & flags) == flags;
    return false;
}

// Reads a dotted identifier, and returns its last part.
static const char *read_name(const search *in, uintptr_t address, char name[MAX_NAME]) {
    const char *last = name;
    for (char *at = name; at < name + MAX_NAME && cp_read(in->memory, address++, at, 1); at++) {
        if (!*at) return at > last ? last : NULL;
        if (*at == '.') last = at + 1;
        if (!Py_ISALNUM(*at) && *at != '_' && *at != '.') break;
    }
    return NULL;
}

static bool is_method(const search *in, const PyMethodDef *entry) {
    enum { CONVENTIONS = METH_VARARGS | METH_NOARGS | METH_O | METH_FASTCALL };
    return lies_in(in, entry->ml_name, PF_R) && __builtin_popcount(entry->ml_flags & CONVENTIONS) == 1 &&
           entry->ml_flags > 0 && entry->ml_flags < 2 * METH_METHOD;
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

// Of the aliases in one table, the shortest stands for all, as does set for frozenset. Otherwise a function that
// several types share goes by its own name alone, and by none if they do not agree on that.
static void reconcile(const search *in, method *first, method second) {
    char texts[4][MAX_NAME];
    const char *name = read_name(in, first->name, texts[0]), *other_name = read_name(in, second.name, texts[1]);
    const char *owner = read_name(in, first->owner, texts[2]), *other_owner = read_name(in, second.owner, texts[3]);
    if (!name || !other_name || !owner || !other_owner) return;
    if (first->owner == second.owner) {
        if (strlen(other_name) < strlen(name)) first->name = second.name;
    } else if (strcmp(name, other_name) != 0) {
        first->name = 0;
    } else if (ends_with(owner, other_owner)) {
        first->owner = second.owner;
    } else if (!ends_with(other_owner, owner)) {
        first->shared = true;
    }
}

static method *method_at(const search *in, uintptr_t function) {
    size_t index = in->methods.items ? cp_map_get(&in->by_function, function) : 0;
    return index ? &in->methods.items[index - 1] : NULL;
}

static void add_table(search *in, const PyMethodDef *table, uintptr_t owner, bool of_module) {
    PyMethodDef entry;
    if (!lies_in(in, table, PF_W)) return;
    for (size_t i = 0; i < MAX_TABLE; i++) {
        if (!cp_read(in->memory, (uintptr_t)(table + i), &entry, sizeof entry) || !is_method(in, &entry)) return;
        if (!lies_in(in, entry.ml_meth, PF_X)) continue;
        uintptr_t function = (uintptr_t)entry.ml_meth;
        method *known = method_at(in, function);
        method another = {function, owner, (uintptr_t)entry.ml_name, of_module,
                          entry.ml_flags & (METH_FASTCALL | METH_VARARGS)};
        if (known)
            reconcile(in, known, another);
        else if (CP_PUSH(&in->methods, another))
            cp_map_put(&in->by_function, function, in->methods.count);
    }
}

static void add_slots(search *in, const PyType_Slot *slots, uintptr_t owner) {
    enum { MAX_SLOT = 255 };
    PyType_Slot slot;
    if (!lies_in(in, slots, PF_W)) return;
    for (size_t i = 0; i < MAX_SLOT && cp_read(in->memory, (uintptr_t)(slots + i), &slot, sizeof slot); i++) {
        if (slot.slot <= 0 || slot.slot > MAX_SLOT) return;
        if (slot.slot == Py_tp_methods) add_table(in, slot.pfunc, owner, false);
    }
}

// `name` points into the module, and is followed and preceded by enough of a copy of its data.
static void consider(search *in, const uintptr_t *name) {
    enum { MAX_SIZE = 1 << 20 };
    const PyModuleDef *module = (const void *)((const char *)name - offsetof(PyModuleDef, m_name));
    const PyTypeObject *type = (const void *)((const char *)name - offsetof(PyTypeObject, tp_name));
    const PyType_Spec *spec = (const void *)name;
    const PyTypeObject *module_type = module->m_base.ob_base.ob_type;
    if ((!module_type || module_type == &PyModuleDef_Type) && (size_t)module->m_base.m_index < MAX_SIZE &&
        module->m_size >= -1 && module->m_size < MAX_SIZE && (!module->m_doc || lies_in(in, module->m_doc, PF_R)))
        add_table(in, module->m_methods, *name, true);
    if (!type->ob_base.ob_size && (size_t)type->tp_basicsize < MAX_SIZE && (size_t)type->tp_itemsize < MAX_SIZE &&
        (size_t)type->tp_vectorcall_offset < MAX_SIZE)
        add_table(in, type->tp_methods, *name, false);
    if (spec->basicsize > -MAX_SIZE && spec->basicsize < MAX_SIZE && (unsigned)spec->itemsize < 1024)
        add_slots(in, spec->slots, *name);
}

static void search_data(search *in, uintptr_t start, uintptr_t end) {
    enum { MARGIN = sizeof(PyTypeObject) / sizeof(uintptr_t), STEP = 2048 };
    uintptr_t words[MARGIN + STEP + MARGIN], low = in->segments[0].start;
    uintptr_t span = in->segments[in->segment_count - 1].start + in->segments[in->segment_count - 1].size - low;
    for (uintptr_t at = start; at < end; at += STEP * sizeof *words) {
        uintptr_t first = at - MARGIN * sizeof *words, from = CP_MAX(first, start);
        if (at >= (uintptr_t)&_PyRuntime && at + sizeof words < (uintptr_t)(&_PyRuntime + 1)) continue;
        memset(words, 0, sizeof words);
        if (!cp_read(in->memory, from, (char *)words + (from - first), CP_MIN(first + sizeof words, end) - from))
            return;
        for (const uintptr_t *word = words + MARGIN; word < words + MARGIN + STEP; word++)
            if (*word - low < span && !lies_in(in, (void *)*word, PF_W)) consider(in, word);
    }
}

// Code that two methods of one type jump to has both names, and with more it has none. A conditional jump leads to a
// part of the same function. A plain one leads from the parsing of arguments to the real work, or else to a helper that
// the slots of types may jump to as well. A near one may be a stray byte.
static void add_jump_target(void *context, uintptr_t target, cp_jump_kind kind) {
    search *in = context;
    method part = in->jumper;
    part.function = target, part.jumps++;
    method *first = method_at(in, target);
    if (!first && CP_PUSH(&in->methods, part) && cp_map_put(&in->by_function, target, in->methods.count)) {
        first = &in->methods.items[in->methods.count - 1];
        first->doubtful = true;
    }
    if (!first || !first->jumps) return;
    bool same = first->name == part.name && (!part.other_name || first->other_name == part.other_name);
    if (first->owner != part.owner ||
        (!same && (part.other_name || (first->other_name && first->other_name != part.name))))
        first->name = 0;
    else if (!same)
        first->other_name = part.name;
    if (!part.doubtful &&
        (kind == CP_JUMP_FAR_IF || (kind == CP_JUMP_FAR && part.parses_arguments && in->trusts_tail_calls)))
        first->doubtful = false;
}

static void disown(void *context, uintptr_t target, cp_jump_kind kind) {
    (void)kind;
    method *part = method_at(context, target);
    if (part && part->jumps) part->name = 0;
}

// Any function that is called through a pointer may share a method's tail call, so all are searched, or else none is
// trusted. The exception is the interpreter, where only the parsers of arguments go on to a method's work.
static void follow_jumps(search *in, const cp_module_layout *module) {
    enum { MAX_JUMPS = 2, MAX_SEARCHED = 1500 };
    cp_py_jumps jumps;
    cp_py_jumps_open(&jumps, module, in->memory);
    size_t searched = jumps.table.count / 2 <= MAX_SEARCHED ? jumps.table.count / 2 : 0;
    in->trusts_tail_calls = searched || lies_in(in, PyCode_Type.tp_repr, PF_X);
    for (size_t i = 0; i < in->methods.count; i++) {
        in->jumper = in->methods.items[i];
        if (in->jumper.jumps < MAX_JUMPS) cp_py_jumps_from(&jumps, in->jumper.function, add_jump_target, in);
    }
    for (size_t i = 0; i < searched; i++) {
        uintptr_t function = jumps.base + jumps.table.items[2 * i];
        if (!method_at(in, function)) cp_py_jumps_from(&jumps, function, disown, in);
    }
    cp_py_jumps_close(&jumps);
}

void cp_py_c_function_name(char *out, size_t size, const char *owner, bool of_module, const char *name) {
    if (owner && of_module) owner = !strcmp(owner, "posix") ? "os" : !strcmp(owner, "builtins") ? NULL : owner;
    snprintf(out, size, "%s%s%s", owner ? owner : "", owner ? "." : "", name);
}

static void report(const search *in, const method *one, cp_c_function_found *found, void *context) {
    char owner_text[MAX_NAME], name_text[MAX_NAME], other_text[MAX_NAME], whole[3 * MAX_NAME];
    const char *owner = read_name(in, one->owner, owner_text), *name = read_name(in, one->name, name_text);
    if (!owner || !name || one->doubtful) return;
    const char *other = read_name(in, one->other_name, other_text);
    cp_py_c_function_name(whole, sizeof whole, one->shared ? NULL : owner, one->of_module, name);
    if (other) snprintf(whole + strlen(whole), sizeof whole - strlen(whole), "/%s", other);
    found(context, one->function, cp_text_of(whole), one->jumps);
}

void cp_py_name_c_functions(const cp_module_layout *module, cp_memory *memory, cp_c_function_found *found,
                            void *context) {
    search in = {memory};
    const ElfW(Phdr) *end = module->headers + module->header_count;
    uintptr_t constants_end = 0; // the interpreter writes to the definitions, so none is among the constants
    for (const ElfW(Phdr) *header = module->headers; header < end; header++) {
        uintptr_t start = module->bias + header->p_vaddr;
        if (header->p_type == PT_GNU_RELRO) constants_end = start + header->p_memsz;
        if (header->p_type == PT_LOAD && in.segment_count < MAX_SEGMENTS)
            in.segments[in.segment_count++] = (__typeof__(*in.segments)){start, header->p_filesz, header->p_flags};
    }
    for (size_t i = 0; i < in.segment_count; i++) {
        uintptr_t start = in.segments[i].start, stop = start + in.segments[i].size;
        if (constants_end > start && constants_end < stop + CP_MEMORY_PAGE) start = constants_end;
        if (in.segments[i].flags & PF_W) search_data(&in, start & ~(uintptr_t)7, CP_MIN(stop, start + MAX_DATA));
    }
    if (in.methods.count) follow_jumps(&in, module);
    for (size_t i = 0; i < in.methods.count; i++) report(&in, &in.methods.items[i], found, context);
    free(in.methods.items);
    cp_map_free(&in.by_function);
}
