// The recorder's functions and frames, each held once, and the stacks made of them.
#pragma once
#include "sampler/capture.h"
#include "sampler/modules.h"

typedef struct {
    cp_frame_kind kind;
    uint32_t flags, first_line;
    bool unwound; // found by native unwinding, so left out by a session without native frames
    const cp_module *module;
    uint64_t offset;
    cp_text name, file;
} cp_function;

typedef struct cp_frame {
    const cp_function *function;
    uint32_t line;
    const struct cp_frame *script_name; // stands above this native frame, if scripts call it
    bool named_by_jump;
} cp_frame;

typedef CP_ARRAY(const cp_frame *) cp_stack; // root first

typedef struct {
    cp_modules modules;
    cp_map functions, frames;  // by the hash of their content
    cp_map by_key, by_address; // frames of scripts, and native ones
    size_t size;               // in bytes, roughly
    unsigned registrations;
} cp_frames;

// All of these return NULL when memory runs out.
const cp_frame *cp_frames_invented(cp_frames *frames, const char *name, bool unwound);
const cp_frame *cp_frames_of_function(cp_frames *frames, const cp_function *function);
const cp_frame *cp_frames_native(cp_frames *frames, const cp_native_frame *native);
// Learns what a capture describes. cp_frames_script then finds those keys.
void cp_frames_learn(cp_frames *frames, const cp_capture *capture);
static inline const cp_frame *cp_frames_script(const cp_frames *frames, uint64_t key) {
    return cp_map_pointer(&frames->by_key, key);
}

void cp_frames_refresh_modules(cp_frames *frames);
// Whether the table has grown too large, or a new language has made it out of date.
bool cp_frames_need_clearing(const cp_frames *frames);
// Frees every frame, so no stack may be kept.
void cp_frames_clear(cp_frames *frames);

// Finishes the unwinding, and merges the capture's script and native frames in their true order.
bool cp_stack_resolve(cp_stack *stack, cp_frames *frames, cp_capture *capture);
