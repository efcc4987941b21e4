// What a frame is called. A cp_script_frame holds a code object and a frame_view's instruction, or else one of these
// small numbers in the code object's place.
#pragma once
#include "cpython.h"

typedef enum { CP_PY_COLLECTOR = 1, CP_PY_SUBINTERPRETER, CP_PY_IDLE_LOOP, CP_PY_TASK_NAME } cp_py_invented;

static inline cp_script_frame cp_py_invent(cp_py_invented which, uintptr_t anchor) {
    return (cp_script_frame){{which}, anchor};
}

static inline cp_script_frame cp_py_task_name(uintptr_t string, uintptr_t anchor) {
    return (cp_script_frame){{CP_PY_TASK_NAME, string}, anchor};
}

// With the GIL, once for each runtime.
void cp_py_code_install(void);
// Differs between code objects that have had one address.
uint64_t cp_py_code_key(uintptr_t code);
uint64_t cp_py_identify(cp_walk *walk, const cp_script_frame *frame);
bool cp_py_describe(cp_walk *walk, const cp_script_frame *frame, cp_description *description);
