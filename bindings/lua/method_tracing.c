// start_method_tracing and stop_method_tracing.
#include "module.h"

#include "daemon/method_tracing.h"

static const char *const parameters[] = {"path", "buffer_size", "flags", "interval_us", NULL};

// Replaces a table of named arguments by those arguments.
static void spread_options(lua_State *L) {
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
        luaL_argcheck(L, lua_type(L, -2) == LUA_TSTRING, 1, "options must have names");
        size_t i = 0;
        while (parameters[i] && strcmp(parameters[i], lua_tostring(L, -2)) != 0) i++;
        if (!parameters[i]) luaL_error(L, "cprof: unknown option '%s'", lua_tostring(L, -2));
    }
    lua_settop(L, 1);
    for (size_t i = 0; parameters[i]; i++) lua_getfield(L, 1, parameters[i]);
    lua_remove(L, 1);
}

static int64_t integer_at(lua_State *L, int index) {
    int is_integer;
    lua_Integer value = lua_tointegerx(L, index, &is_integer);
    if (!is_integer && !lua_isnoneornil(L, index)) luaL_error(L, "cprof: %s must be an integer", parameters[index - 1]);
    return value;
}

static int start(lua_State *L) {
    if (lua_istable(L, 1)) spread_options(L);
    cp_tracing_call call = {"start_method_tracing",
                            "(path, buffer_size, flags, interval_us)",
                            lua_isnoneornil(L, 1) ? NULL : cp_lua_check_path(L, 1),
                            integer_at(L, 2),
                            integer_at(L, 3),
                            integer_at(L, 4)};
    bool allowed;
    cp_lua_check(L, cp_method_tracing_start(&call, &allowed));
    cp_lua_trace_if_asked(L);
    lua_pushboolean(L, allowed);
    if (allowed) return 1;
    lua_pushstring(L, cprof_last_error());
    return 2;
}

static int stop(lua_State *L) {
    char kept_at[PATH_MAX];
    cp_lua_check(L, cp_method_tracing_stop(kept_at));
    lua_pushstring(L, *kept_at ? kept_at : NULL);
    return 1;
}

void cp_lua_open_method_tracing(lua_State *L) {
    luaL_setfuncs(L, (const luaL_Reg[]){{"start_method_tracing", start}, {"stop_method_tracing", stop}, {0}}, 0);
}
