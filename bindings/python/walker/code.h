// What a frame is called. A cp_script_frame holds a code object and a frame_view's instruction, or else no code
// object and one of the frames below.
#pragma once
#include "cpython.h"

typedef enum { CP_PY_COLLECTOR, CP_PY_SUBINTERPRETER } cp_py_invented;

static inline cp_script_frame cp_py_invent(cp_py_invented which, uintptr_t anchor) {
    return (cp_script_frame){{0, which}, anchor};
}

// With the GIL, once for each runtime.
void cp_py_code_install(void);
uint64_t cp_py_identify(cp_walk *walk, const cp_script_frame *frame);
bool cp_py_describe(cp_walk *walk, const cp_script_frame *frame, cp_description *description);
