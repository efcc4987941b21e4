// Trace mode's hook is set only while a session traces, and removes itself afterwards.
#pragma once
#include <lua.h>
#include <stdint.h>

// Hooks L and its main thread. Call it wherever the state may just have started a trace.
void cp_lua_trace_if_asked(lua_State *L);
// For a trace that was started from outside. Safe in a signal handler on the thread that runs this Lua thread.
void cp_lua_trace_sampled(uintptr_t thread);
