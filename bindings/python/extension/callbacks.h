// Running Python on the core's threads.
#pragma once
#include "extension/module.h"

// Takes the GIL, unless the interpreter has begun to exit: then it is false, and no Python object may be touched.
bool callback_enter(PyGILState_STATE *gil);
void callback_leave(PyGILState_STATE gil);
bool callbacks_allowed(void);
