// A host with no other code of cprof's than cprof_lua_attach. Its argument picks how it runs Lua.
#include <cprof.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <string.h>

static const char script[] = "function spin() local x = 0; for i = 1, 100000 do x = x + i % 3 end end\n"
                             "function task() for _ = 1, 200 do spin(); coroutine.yield() end end\n"
                             "function drive() local co = coroutine.create(task)\n"
                             "  while coroutine.resume(co) do end end\n";

static lua_State *open_state(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
#ifndef UNATTACHED
    cprof_lua_attach(L);
#endif
    if (luaL_dostring(L, script)) lua_error(L);
    return L;
}

static void call(lua_State *L, const char *name) {
    lua_getglobal(L, name);
    if (lua_pcall(L, 0, 0, 0)) lua_error(L);
}

static void *churn(void *unused) {
    for (int i = 0; i < 150; i++) {
        lua_State *L = open_state();
        call(L, "spin");
        lua_close(L);
    }
    return unused;
}

static void *drive(void *L) {
    call(L, "drive");
    return NULL;
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    lua_State *L = open_state();
    pthread_t threads[4];
    int results, count = 0;
    if (strcmp(way, "churn") == 0)
        while (count < 4) pthread_create(&threads[count++], NULL, churn, NULL);
    if (strcmp(way, "moved") == 0) pthread_create(&threads[count++], NULL, drive, L);
    if (strcmp(way, "unprotected") == 0) {
        lua_getglobal(L, "drive");
        lua_call(L, 0, 0);
    }
    if (strcmp(way, "resumed") == 0) {
        lua_State *coroutine = lua_newthread(L);
        lua_getglobal(coroutine, "task");
        while (lua_resume(coroutine, NULL, 0, &results) == LUA_YIELD) continue;
    }
    while (count) pthread_join(threads[--count], NULL);
    lua_close(L);
    return 0;
}
