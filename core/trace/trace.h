// Trace mode: a language's hook reports every call and return, and the core counts and times them by call path.
//
// Each thread keeps a tree of its paths, with no lock except on a path's first call, and the recorder collects what has
// been added. Not for signal handlers.
#pragma once
#include "sampler/language.h"

#include <stdatomic.h>

// Odd while some session traces this process. It changes with each start and stop.
extern _Atomic unsigned cp_trace_generation;
static inline bool cp_tracing(void) { return atomic_load_explicit(&cp_trace_generation, memory_order_relaxed) & 1; }

// `changed` is called after each start and stop, from any thread, and must not wait. A language sets its hook then, or
// as soon as it safely can, and takes it away when it finds cp_tracing() false. Again does nothing.
void cp_trace_watch(void (*changed)(void));

// Says what a function is called, as samples would. Its numbers start as zero, and `line` is not used.
typedef bool cp_trace_describer(void *function, cp_description *description);

// `key` is a hash of all that `describe` would say of `function`, which is asked only on a path's first call. `token`
// is whatever the matching return will have. `counts` is false where a generator or coroutine only goes on.
void cp_trace_call(uint64_t key, uintptr_t token, bool counts, cp_trace_describer *describe, void *function);
// Leaves the innermost call with that token, and those that it made, so frames that an error or a yield took away
// need no returns of their own. An unknown token does nothing, as for a call from before the start.
void cp_trace_return(uintptr_t token);
