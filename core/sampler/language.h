// What a language implements so that its frames appear in samples.
//
// walk, identify and describe run in one of two places:
//  - on the sampled thread, in a signal handler that may have come at any instruction, or at a marker;
//  - on the recorder's thread, for a thread that is blocked. It may wake meanwhile; the result is then thrown away.
// So they take no lock, allocate nothing, keep under 1 KB on the stack, and read the interpreter's memory only through
// walk->memory. Walks of different threads run at the same time.
#pragma once
#include "format/records.h"
#include "format/samples.h"
#include "platform/memory.h"
#include "platform/platform.h"

#include <link.h>

enum { CP_MAX_LANGUAGES = 2, CP_WALK_NOTES = 8, CP_MAX_FUNCTION_NAME = 512, CP_MAX_FILE_NAME = 1024 };

typedef struct {
    uintptr_t data[2]; // the language's own, for identify and describe
    // An address on the C stack, inside the native frame that runs this one, so never lower than its callees'.
    // 0 means that of its caller.
    uintptr_t anchor;
    uintptr_t c_function; // for `place`: the C function that this frame stands for, if any
    uint64_t key;         // set by the core
} cp_script_frame;

typedef struct {
    uintptr_t sp, cfa;  // it has the stack from sp up to cfa; cfa is sp where unwinding stopped
    uintptr_t pc;       // inside the call instruction, for a caller
    uintptr_t function; // where its function starts, or 0
    bool plumbing;      // the interpreter's own
} cp_native_frame;

typedef struct {
    cp_frame_kind kind; // CP_FRAME_NATIVE, with CP_FUNCTION_SCRIPT_CALLED, for a C function under its script name
    uint32_t flags, first_line, line;
    uint32_t name_size, file_size;
    char name[CP_MAX_FUNCTION_NAME], file[CP_MAX_FILE_NAME];
} cp_description;

typedef struct cp_capture cp_capture;

typedef struct {
    cp_memory *memory;
    const cp_thread_data *thread;
    const cp_registers *registers; // a blocked thread has only pc and sp, and may lack those too (0)
    bool own_thread;
    uintptr_t waits_on; // the first argument of a blocked thread's system call, such as a futex; else 0
    bool polls;         // that call waits for events, as an idle event loop does
    uintptr_t *notes;   // CP_WALK_NOTES words for this language and thread; zero at first, then kept between walks
    // The walker may set these.
    cp_gil_state gil;
    uint64_t page;  // starts as the thread's current page
    uintptr_t loop; // its own handle on the event loop that the thread is running
    uint64_t turn;  // not 0 while that loop is in a callback, and different for each
    cp_capture *capture;
} cp_walk;

// Adds a frame, leaf first. The middle of a very deep stack is left out. False when there can be no end to this stack.
bool cp_walk_add(cp_walk *walk, cp_script_frame frame);
// How many frames this language has added. Lowering it takes frames back.
size_t *cp_walk_depth(cp_walk *walk);
// Gives the thread the name that its language knows it by. Needed once for each name.
void cp_walk_name_thread(cp_walk *walk, cp_text name);

// A loaded executable or library. Its headers are copies; read its memory, at `bias` + p_vaddr, through a cp_memory.
typedef struct {
    const char *path;
    uintptr_t bias;
    const ElfW(Phdr) * headers;
    size_t header_count;
} cp_module_layout;

// `by_jump` is for code that the function jumps to. It has the name only where it was not called directly.
typedef void cp_c_function_found(void *context, uintptr_t address, cp_text name, bool by_jump);

typedef CP_ARRAY(uintptr_t) cp_task_ids;
typedef enum { CP_TASKS_ALL, CP_TASKS_SOME } cp_task_listing;

// The tasks of an event loop. These run on the recorder's thread while the loop runs on, so all may change under them.
typedef struct {
    const char *name; // the category of its markers
    // Changes whenever a task may have. 0 once the loop has stopped.
    uint64_t (*version)(cp_memory *memory, uintptr_t loop);
    cp_task_listing (*list)(cp_memory *memory, uintptr_t loop, cp_task_ids *ids);
    // Adds a waiting task's frames, and sets its page and, as for a thread, its name. False if it has no wait of its
    // own. Sets `turn` if it is running or about to. The walk has `loop`, but no thread, registers or notes.
    bool (*walk)(cp_walk *walk, uintptr_t id);
} cp_task_source;

typedef struct {
    // Adds the thread's frames, which may be none. False drops the sample, as for a half-built stack; the drop is
    // counted, and the time goes to the thread's next sample.
    bool (*walk)(cp_walk *walk);
    // A hash of all that `describe` would say, cheap enough for every frame of every sample. Addresses alone will not
    // do, for they are reused. 0 drops the sample.
    uint64_t (*identify)(cp_walk *walk, const cp_script_frame *frame);
    // Called only for a key that the core does not know yet. The numbers of `description` start as zero.
    bool (*describe)(cp_walk *walk, const cp_script_frame *frame, cp_description *description);

    // The rest are optional, and run on the recorder's thread, where they may allocate.

    // Sets anchors, and marks plumbing, once the native stack is known. Both arrays are leaf first.
    void (*place)(cp_script_frame *frames, size_t count, cp_native_frame *natives, size_t native_count);
    // Reports the script names of a module's C functions. Called once for each module that appears in a sample.
    void (*name_c_functions)(const cp_module_layout *module, cp_memory *memory, cp_c_function_found *found,
                             void *context);
    const cp_task_source *tasks; // for a language that sets walk->loop
} cp_language;

// At any time, whether recording or not; again does nothing. `language` lives as long as the process.
void cp_language_add(const cp_language *language);
// Makes every native frame of the module that holds `address` plumbing: an interpreter's, or a binding's own.
void cp_plumbing_add(uintptr_t address);
// Returns once every walk that was under way has ended, so that what walkers can no longer reach may be freed.
void cp_walks_wait(void);
