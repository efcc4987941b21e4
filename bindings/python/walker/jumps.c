#include "jumps.h"

#include <stdlib.h>

enum { MAX_FUNCTIONS = 1 << 20, CODE_READ = 8192 };

static void read_function_table(cp_py_jumps *jumps, uintptr_t address) {
    struct {
        uint8_t version, pointer_encoding, count_encoding, table_encoding;
        int32_t pointer;
        uint32_t count;
    } head;
    enum { UNSIGNED_4 = 0x03, RELATIVE_SIGNED_4 = 0x3b }; // the only encodings that linkers use
    jumps->base = address;
    if (cp_read(jumps->memory, address, &head, sizeof head) && head.count_encoding == UNSIGNED_4 &&
        head.table_encoding == RELATIVE_SIGNED_4 && head.count < MAX_FUNCTIONS &&
        CP_RESERVE(&jumps->table, 2 * (size_t)head.count) &&
        cp_read(jumps->memory, address + sizeof head, jumps->table.items, 2 * sizeof(int32_t) * head.count))
        jumps->table.count = 2 * (size_t)head.count;
}

// The table of symbols has no stated length, and reading past its end only leaves out more.
static void read_exports(cp_py_jumps *jumps, uintptr_t dynamic, uintptr_t bias) {
    uintptr_t symbols = 0, names_size = 0;
    ElfW(Dyn) entry;
    for (; cp_read(jumps->memory, dynamic, &entry, sizeof entry) && entry.d_tag != DT_NULL; dynamic += sizeof entry) {
        if (entry.d_tag == DT_SYMTAB) symbols = entry.d_un.d_ptr;
        if (entry.d_tag == DT_STRSZ) names_size = entry.d_un.d_val;
    }
    ElfW(Sym) symbol;
    for (size_t i = 1; symbols && i < MAX_FUNCTIONS; i++) {
        if (!cp_read(jumps->memory, symbols + i * sizeof symbol, &symbol, sizeof symbol) ||
            symbol.st_name >= names_size)
            break;
        cp_map_put(&jumps->exported, bias + symbol.st_value, true);
    }
}

void cp_py_jumps_open(cp_py_jumps *jumps, const cp_module_layout *module, cp_memory *memory) {
    *jumps = (cp_py_jumps){memory};
    for (const ElfW(Phdr) *header = module->headers; header < module->headers + module->header_count; header++) {
        if (header->p_type == PT_GNU_EH_FRAME) read_function_table(jumps, module->bias + header->p_vaddr);
        if (header->p_type == PT_DYNAMIC) read_exports(jumps, module->bias + header->p_vaddr, module->bias);
    }
}

static int compare_offsets(const void *wanted, const void *pair) {
    intptr_t left = *(const intptr_t *)wanted, right = *(const int32_t *)pair;
    return (left > right) - (left < right);
}

// 0 unless a function starts there.
static size_t function_size(const cp_py_jumps *jumps, uintptr_t address) {
    intptr_t offset = (intptr_t)(address - jumps->base);
    size_t count = jumps->table.count / 2;
    const int32_t *pair =
        count ? bsearch(&offset, jumps->table.items, count - 1, 2 * sizeof *pair, compare_offsets) : NULL;
    return pair ? (size_t)(pair[2] - pair[0]) : 0;
}

// Bytes that only look like a jump hardly ever lead to the very start of a function.
void cp_py_jumps_from(const cp_py_jumps *jumps, uintptr_t function, cp_py_jump_found *found, void *context) {
    uint8_t code[CODE_READ];
    size_t whole = function_size(jumps, function), size = CP_MIN(whole, sizeof code);
    if (!cp_read(jumps->memory, function, code, size)) return;
    for (size_t at = 0; at < size; at++) {
        cp_jump_kind kind;
        uintptr_t target = cp_jump_target(function + at, code + at, size - at, &kind);
        if (target && target - function >= whole && function_size(jumps, target) &&
            !cp_map_get(&jumps->exported, target))
            found(context, target, kind);
    }
}

void cp_py_jumps_close(cp_py_jumps *jumps) {
    free(jumps->table.items);
    cp_map_free(&jumps->exported);
}
