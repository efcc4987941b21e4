#include "thread_names.h"

#include "cprof.h"
#include "notes.h"
#include "objects.h"

// A running thread's name is looked up in its first walks, and then only now and then.
enum { EARLY_WALKS = 4, WALKS_PER_LOOKUP = 32 };

static cp_py_key threading_key, active_key, name_key;

void cp_py_thread_names_install(void) {
    threading_key = cp_py_text_key("threading");
    active_key = cp_py_text_key("_active");
    name_key = cp_py_text_key("_name");
}

static uintptr_t find_name_slot(cp_memory *memory, uintptr_t handle) {
    cp_py_key ident = cp_py_number_key(handle);
    uintptr_t threads = cp_py_attribute(memory, cp_py_module(memory, &threading_key), &active_key);
    return cp_py_attribute_slot(memory, cp_py_item(memory, threads, &ident), &name_key);
}

void cp_py_name_thread(cp_walk *walk, uintptr_t handle) {
    cp_memory *memory = walk->memory;
    uintptr_t *notes = walk->notes, walks = notes[NOTE_WALKS]++;
    if (walks >= EARLY_WALKS && walks % WALKS_PER_LOOKUP) {
        // A blocked thread may not be walked again for a long time, so it is checked every time.
        if (walk->own_thread) return;
        if (notes[NOTE_NAME_SLOT] && cp_read_word(memory, notes[NOTE_NAME_SLOT]) == notes[NOTE_NAME]) return;
    }
    uintptr_t slot = find_name_slot(memory, handle), name = cp_read_word(memory, slot);
    char text[CP_MIN(CPROF_MAX_NAME - 1, 255)];
    uint32_t size;
    if (cp_py_text(memory, name, text, sizeof text, &size)) {
        notes[NOTE_NAME_SLOT] = slot, notes[NOTE_NAME] = name;
        cp_walk_name_thread(walk, (cp_text){text, size});
    } else if (!notes[NOTE_NAME] && handle == RUNTIME(main_thread)) {
        cp_walk_name_thread(walk, cp_text_of("MainThread"));
    }
}
