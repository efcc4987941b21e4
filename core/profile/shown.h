// Which frames and threads are shown: the one place that decides it, for reports, exports and bindings.
#pragma once
#include "profile/builder.h"

typedef struct {
    cp_builder *builder;
    struct cp_shown_stack *stacks; // for each recorded one
    uint8_t *roles;                // for each recorded function
    CP_ARRAY(uint32_t) path;
} cp_shower;

// Opened once all recorded stacks are in.
void cp_shower_open(cp_shower *shower, cp_builder *builder);
// The shown form of a recorded stack, which may be empty.
uint32_t cp_show_stack(cp_shower *shower, uint32_t recorded);
// The same for a sample, which gets an invented frame rather than none.
uint32_t cp_show_sample(cp_shower *shower, const cp_profile_sample *sample);
void cp_shower_close(cp_shower *shower);

// Whether it is installed code, and not the user's own.
bool cp_is_library_code(const cprof_profile *profile, const cp_profile_function *function);
// In the C library or the dynamic loader.
bool cp_is_c_runtime(const cprof_profile *profile, const cp_profile_function *function);
// Known only as library+offset.
bool cp_is_unnamed(const cprof_profile *profile, const cp_profile_function *function);
bool cp_is_import_machinery(const cprof_profile *profile, const cp_profile_function *function);
static inline bool cp_is_script(const cp_profile_function *function) {
    return function->kind == CP_FRAME_PYTHON || function->kind == CP_FRAME_LUA;
}

// Whether a thread's samples show it parked throughout. `longest` is the most wall time that a thread of its process
// has, and `finished` says that it ended before the recording did.
bool cp_stayed_parked(const cprof_profile *profile, const cp_profile_thread *thread, uint64_t longest, bool finished);
