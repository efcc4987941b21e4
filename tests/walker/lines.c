// Asks the real walker for the line of each instruction of a code object.
#include "sampler/capture.h"

// The instructions are at `first`, and then every `step`, in the terms of that version's frames. -1 is for a failure.
void find_lines(uintptr_t code, uintptr_t first, size_t step, size_t count, int *lines) {
    static cp_memory memory;
    static cp_description description;
    cp_memory_begin_pass(&memory);
    for (size_t i = 0; i < count; i++) {
        cp_script_frame frame = {{code, first + i * step}};
        bool described = cp_language_at(0)->describe(&(cp_walk){.memory = &memory}, &frame, &description);
        lines[i] = described ? (int)description.line : -1;
    }
}
