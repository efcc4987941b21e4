// Follows the frames of one thread state, which may have been stopped at any instruction.
#pragma once
#include "asyncio.h"

// Adds them to the walk. False if they cannot be trusted.
bool cp_py_walk_frames(cp_walk *walk, uintptr_t state, cp_py_loop_state loop);
