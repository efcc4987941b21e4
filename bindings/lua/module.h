// What the parts of the Lua API share. Failures are raised as Lua errors.
#pragma once
#include "session/binding.h"
#include "walker/states.h"
#include "walker/trace.h"

#include <lauxlib.h>

// Each adds its functions to the module's table, which is on top of the stack.
void cp_lua_open_markers(lua_State *L, cp_lua_state *state);
void cp_lua_open_method_tracing(lua_State *L);
void cp_lua_open_profiles(lua_State *L);
void cp_lua_open_sessions(lua_State *L);

// Raises cprof_last_error() unless `status` is CPROF_OK.
void cp_lua_check(lua_State *L, cprof_status status);
const char *cp_lua_check_path(lua_State *L, int index);
// Registers a metatable with the methods as its __index, and leaves the stack as it was.
void cp_lua_define_class(lua_State *L, const char *name, const luaL_Reg *metamethods, const luaL_Reg *methods);
// Pushes a zeroed userdata of that class.
void *cp_lua_new_object(lua_State *L, const char *class, size_t size, int user_values);

typedef struct {
    cp_setting items[48];
    size_t count;
} cp_lua_settings;

// Reads the options table at `index`, which may be absent, leaving out the option `skipped`. Pushes one value, which
// keeps the texts alive.
void cp_lua_read_settings(lua_State *L, int index, const char *skipped, cp_lua_settings *settings);

// Pushes a profile object and returns where the caller puts the profile, which the object then owns.
cprof_profile **cp_lua_new_profile(lua_State *L);
