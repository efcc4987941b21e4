// A program that links Lua statically and runs a state on each of several threads.
//
//   cc -O2 -pthread lua_host.c $(pkg-config --cflags --libs cprof-lua) $(pkg-config --cflags lua5.4) -l:liblua5.4.a -lm
//   cprof run -- ./a.out
#include <cprof.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>

enum { WORKERS = 3 };

static const char script[] = "local cprof = require 'cprof'\n"
                             "local function think(n)\n"
                             "  local x = 0\n"
                             "  for i = 1, n do x = x + i % 7 end\n"
                             "  return x\n"
                             "end\n"
                             "function play(rounds)\n"
                             "  for _ = 1, rounds do\n"
                             "    local _ <close> = cprof.span('round')\n"
                             "    simulate(think(200000))\n"
                             "  end\n"
                             "end\n";

static int simulate_physics(lua_State *L) {
    double position = luaL_checknumber(L, 1);
    for (int step = 0; step < 500000; step++) position = position * 0.999 + 1;
    lua_pushnumber(L, position);
    return 1;
}

static void *run_worker(void *rounds) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    if (cprof_lua_attach(L) != CPROF_OK) fprintf(stderr, "%s\n", cprof_last_error());
    // Only scripts that use markers or sessions need the module.
    luaL_requiref(L, "cprof", luaopen_cprof, 0);
    lua_register(L, "simulate", simulate_physics);

    int failed = luaL_loadbuffer(L, script, sizeof script - 1, "=game") || lua_pcall(L, 0, 0, 0);
    if (!failed) {
        lua_getglobal(L, "play");
        lua_pushinteger(L, *(int *)rounds);
        failed = lua_pcall(L, 1, 0, 0);
    }
    if (failed) fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return NULL;
}

int main(void) {
    pthread_t workers[WORKERS];
    int rounds[WORKERS] = {30, 60, 90};
    for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, run_worker, &rounds[i]);
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
    return 0;
}
