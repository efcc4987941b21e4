// Keeps the hooks of trace mode in line with the sessions.
#pragma once

// With the GIL: once for each runtime, and as it is about to be finalized.
void cp_py_tracing_install(void);
void cp_py_tracing_close(void);
