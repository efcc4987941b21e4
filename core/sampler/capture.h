// One thread's raw stack at one instant. Filled without locks or allocation, and resolved later by the recorder.
#pragma once
#include "cprof.h"
#include "sampler/language.h"

#include <stdatomic.h>

enum {
    // A deeper stack keeps this many frames at each end, per language and for native frames.
    CP_LEAF_FRAMES = 1024,
    CP_ROOT_FRAMES = 256,
    CP_MAX_FRAMES = CP_LEAF_FRAMES + CP_ROOT_FRAMES,
    CP_DEPTH_LIMIT = 1 << 20, // beyond this, a stack is taken to be a cycle
    CP_STACK_COPY_SIZE = 512 << 10,
    CP_DESCRIPTIONS_SIZE = 64 << 10,
};

// Where the frame at `depth` from the leaf is kept: past the leaf's frames, in a ring that ends up with the root's.
static inline size_t cp_frame_slot(size_t depth) {
    return depth < CP_LEAF_FRAMES ? depth : CP_LEAF_FRAMES + (depth - CP_LEAF_FRAMES) % CP_ROOT_FRAMES;
}
// Puts that ring in order. `frames` has room for CP_MAX_FRAMES + CP_ROOT_FRAMES. Returns how many are kept.
size_t cp_frames_straighten(void *frames, size_t frame_size, size_t depth);

typedef struct {
    size_t depth, count;
    cp_script_frame frames[CP_MAX_FRAMES + CP_ROOT_FRAMES];
} cp_script_stack;

typedef enum { CP_UNWIND_OFF, CP_UNWIND_WHOLE, CP_UNWIND_CUT, CP_UNWIND_NEEDS_RULE } cp_unwind_result;

typedef struct {
    cp_unwind_result result;
    cp_registers next; // of the frame to unwind next
    bool next_is_caller;
    size_t depth;
    cp_native_frame frames[CP_MAX_FRAMES + CP_ROOT_FRAMES];
} cp_native_stack;

// How a cp_description lies in a capture: this, the name, the file, and padding to 8 bytes.
typedef struct {
    uint64_t key;
    uint32_t kind, flags, first_line, line, name_size, file_size;
} cp_packed_description;

static inline size_t cp_packed_size(const cp_packed_description *packed) {
    return (sizeof *packed + packed->name_size + packed->file_size + 7) / 8 * 8;
}

// Large, but only the start of each array is touched.
struct cp_capture {
    bool whole; // otherwise only the descriptions and the thread's name are of use
    cp_gil_state gil;
    uint64_t page, turn;
    uintptr_t loop;
    size_t loop_language;
    size_t language; // being walked
    size_t descriptions_size, thread_name_size;
    uintptr_t copy_start; // of the stack, taken when unwinding needs a rule that the recorder has yet to learn
    size_t copy_size;
    cp_script_stack scripts[CP_MAX_LANGUAGES];
    cp_native_stack native;
    char thread_name[CPROF_MAX_NAME];
    uint64_t described[64]; // keys, so that recursion is described once
    cp_description scratch;
    _Alignas(8) uint8_t descriptions[CP_DESCRIPTIONS_SIZE];
    uint8_t copy[CP_STACK_COPY_SIZE];
};

// Fills walk.capture with the frames of every language. `notes` are the thread's.
void cp_capture_scripts(cp_walk walk, uintptr_t notes[CP_MAX_LANGUAGES][CP_WALK_NOTES]);
// The same for one task of walk.loop.
void cp_capture_task(cp_walk walk, size_t language, uintptr_t id);

// The recorder's side: which keys need no description, and who has registered.
void cp_known_keys_add(uint64_t key);
void cp_known_keys_clear(void);
const cp_language *cp_language_at(size_t index); // NULL past the last
bool cp_plumbing_within(uintptr_t start, uintptr_t end);
unsigned cp_registrations(void); // changes with each new language or plumbing module
void cp_walks_forget(void);      // in a forked child, where the walks of other threads never end
