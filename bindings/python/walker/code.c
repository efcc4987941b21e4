// A frame is identified without reading its code object, whose pages are mostly cold: by that object's address, and
// by how many code objects have died there.
#include "code.h"

#include "base/map.h"
#include "objects.h"
#include "qualified_names.h"

#include <dlfcn.h>
#include <stdatomic.h>

enum { DEATH_COUNTERS = 4096, MAX_TASK_NAME = 128 };

// Addresses share counters, which only makes the core ask for a description once more.
static atomic_uint deaths[DEATH_COUNTERS], runtimes;
static destructor free_code;
static cp_text own_folder; // of the cprof package, with its slash

static atomic_uint *deaths_at(uintptr_t code) { return &deaths[(code >> 4 ^ code >> 16) % DEATH_COUNTERS]; }

static void count_death(PyObject *code) {
    atomic_fetch_add_explicit(deaths_at((uintptr_t)code), 1, memory_order_relaxed);
    free_code(code);
}

// Code watchers would do this from 3.12, but only for the interpreters that import cprof.
void cp_py_code_install(void) {
    runtimes++;
    if (free_code) return;
    free_code = PyCode_Type.tp_dealloc;
    PyCode_Type.tp_dealloc = count_death;
    Dl_info extension;
    const char *slash = dladdr(&own_folder, &extension) ? strrchr(extension.dli_fname, '/') : NULL;
    if (slash) own_folder = (cp_text){extension.dli_fname, (size_t)(slash + 1 - extension.dli_fname)};
}

static uint64_t identify_task_name(cp_memory *memory, uintptr_t string) {
    char name[MAX_TASK_NAME];
    uint32_t size;
    return cp_py_text(memory, string, name, sizeof name, &size) ? cp_hash(CP_PY_TASK_NAME, name, size) : 0;
}

uint64_t cp_py_code_key(uintptr_t code) {
    return cp_mix((uint64_t)runtimes << 32 | atomic_load_explicit(deaths_at(code), memory_order_relaxed), code);
}

uint64_t cp_py_identify(cp_walk *walk, const cp_script_frame *frame) {
    if (frame->data[0] == CP_PY_TASK_NAME) return identify_task_name(walk->memory, frame->data[1]);
    return cp_mix(cp_py_code_key(frame->data[0]), frame->data[1]);
}

typedef struct {
    cp_memory *memory;
    uintptr_t at, end;
    int line; // the last that an entry had
} line_table;

typedef struct {
    int length; // in two-byte units
    int line;   // 0 for none
} line_entry;

static uint8_t next_byte(line_table *table) {
    uint8_t byte = 0;
    if (table->at < table->end && !cp_read(table->memory, table->at++, &byte, 1)) table->at = table->end;
    return byte;
}

#if HAS_LOCATION_TABLES
static int next_signed(line_table *table) {
    unsigned value = 0, byte = 64;
    for (unsigned shift = 0; byte & 64 && shift < 32; shift += 6) value |= ((byte = next_byte(table)) & 63) << shift;
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

// Only the first byte of an entry has the top bit, so the columns are passed over as entries that cover nothing.
static line_entry next_entry(line_table *table) {
    uint8_t head = next_byte(table);
    if (!(head & 128)) return (line_entry){0};
    int form = head >> 3 & 15;
    if (form == PY_CODE_LOCATION_INFO_NO_COLUMNS || form == PY_CODE_LOCATION_INFO_LONG)
        table->line += next_signed(table);
    else if (form == PY_CODE_LOCATION_INFO_ONE_LINE1 || form == PY_CODE_LOCATION_INFO_ONE_LINE2)
        table->line += form - PY_CODE_LOCATION_INFO_ONE_LINE0;
    return (line_entry){(head & 7) + 1, form == PY_CODE_LOCATION_INFO_NONE ? 0 : table->line};
}
#else
static line_entry next_entry(line_table *table) {
    int bytes = next_byte(table), change = (int)(int8_t)next_byte(table);
    if (change != INT8_MIN) table->line += change;
    return (line_entry){bytes / 2, change == INT8_MIN ? 0 : table->line};
}
#endif

// The line of an instruction, or 0. `first` is where the entry that covers it starts.
static int look_up_line(cp_memory *memory, const PyCodeObject *code, intptr_t index, intptr_t *first) {
    uintptr_t bytes = (uintptr_t)code->co_linetable, start = bytes + offsetof(PyBytesObject, ob_sval);
    *first = 0;
    if (index < 0 || cp_py_type(memory, bytes) != (uintptr_t)&PyBytes_Type) return 0;
    line_table table = {memory, start, start + FIELD(memory, bytes, PyVarObject, ob_size), code->co_firstlineno};
    while (table.at < table.end) {
        line_entry entry = next_entry(&table);
        if (index < *first + entry.length) return entry.line;
        *first += entry.length;
    }
    return 0;
}

// What the compiler adds has no line, and the line before it may be one that never ran. The jump that closes a loop is
// often such an instruction, and is where threads wait for the GIL, so it gets the loop's line.
static uint32_t find_line(cp_memory *memory, uintptr_t address, const PyCodeObject *code, intptr_t index) {
    intptr_t first;
    int line = look_up_line(memory, code, index, &first);
    if (!line) line = look_up_line(memory, code, loop_closed_by(memory, address, first, index), &first);
    return (uint32_t)(line > 0 ? line : code->co_firstlineno);
}

static bool describe_invented(cp_memory *memory, const cp_script_frame *frame, cp_description *description) {
    static const char *const names[] = {"", [CP_PY_COLLECTOR] = "[gc", [CP_PY_SUBINTERPRETER] = "[subinterpreter",
                                        [CP_PY_IDLE_LOOP] = "[idle event loop", [CP_PY_TASK_NAME] = "[task "};
    char *end = stpcpy(description->name, names[frame->data[0]]);
    uint32_t size = 0;
    if (frame->data[0] == CP_PY_TASK_NAME && !cp_py_text(memory, frame->data[1], end, MAX_TASK_NAME, &size))
        return false;
    end[size] = ']';
    description->kind = CP_FRAME_INVENTED;
    description->name_size = (uint32_t)(end + size + 1 - description->name);
    return frame->data[0];
}

bool cp_py_describe(cp_walk *walk, const cp_script_frame *frame, cp_description *description) {
    cp_memory *memory = walk->memory;
    PyCodeObject code;
    if (frame->data[0] <= CP_PY_TASK_NAME) return describe_invented(memory, frame, description);
    if (!cp_read_fresh(memory, frame->data[0], &code, sizeof code) || ((PyObject *)&code)->ob_type != &PyCode_Type)
        return false;
    intptr_t index = instruction_index(memory, frame->data[0], frame->data[1]);
    if (index < -1) return false;
    description->kind = CP_FRAME_PYTHON;
    description->first_line = (uint32_t)code.co_firstlineno;
    description->line = find_line(memory, frame->data[0], &code, index);
    if (!cp_py_text(memory, (uintptr_t)code.co_filename, description->file, sizeof description->file,
                    &description->file_size))
        return false;
    if (own_folder.size &&
        cp_text_equal(own_folder, (cp_text){description->file, CP_MIN(description->file_size, own_folder.size)}))
        description->flags = CP_FUNCTION_PLUMBING;
    return cp_py_text(memory, cp_py_qualified_name(memory, &code), description->name, sizeof description->name,
                      &description->name_size);
}
