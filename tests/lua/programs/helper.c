// A C module that calls, resumes and waits in the ways that hosts do.
#include <lauxlib.h>
#include <poll.h>
#include <time.h>

static lua_State *main_thread(lua_State *L) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *main = lua_tothread(L, -1);
    lua_pop(L, 1);
    return main;
}

__attribute__((noinline)) static void native_spin(double seconds) {
    char unwritten[4096]; // keeps what earlier calls left on the C stack
    __asm__ volatile("" : : "r"(unwritten));
    for (clock_t start = clock(); (double)(clock() - start) < seconds * CLOCKS_PER_SEC;)
        for (volatile int i = 0; i < 100000; i++) continue;
}

static int helper_spin(lua_State *L) {
    native_spin(luaL_checknumber(L, 1));
    lua_pushboolean(L, 1);
    return 1;
}

static int helper_sleep(lua_State *L) {
    lua_pushinteger(L, poll(NULL, 0, (int)(luaL_checknumber(L, 1) * 1000)));
    return 1;
}

static int helper_call(lua_State *L) {
    lua_call(L, 0, 0);
    return 0;
}

static int helper_call_on_main(lua_State *L) {
    lua_State *main = main_thread(L);
    int protect = lua_toboolean(L, 2);
    lua_settop(L, 1);
    lua_xmove(L, main, 1);
    if (protect) return lua_pcall(main, 0, 0, 0) ? luaL_error(L, "the callback failed") : 0;
    lua_call(main, 0, 0);
    return 0;
}

// As a scheduler does: the coroutine is nowhere on the Lua stack.
static int helper_resume(lua_State *L) {
    lua_State *coroutine = lua_newthread(L);
    int reference = luaL_ref(L, LUA_REGISTRYINDEX), results;
    lua_xmove(L, coroutine, 1);
    while (lua_resume(coroutine, NULL, 0, &results) == LUA_YIELD) lua_pop(coroutine, results);
    luaL_unref(L, LUA_REGISTRYINDEX, reference);
    return 0;
}

int luaopen_helper(lua_State *L) {
    static const luaL_Reg functions[] = {{"spin", helper_spin},     {"sleep", helper_sleep},
                                         {"call", helper_call},     {"call_on_main", helper_call_on_main},
                                         {"resume", helper_resume}, {0}};
    luaL_newlib(L, functions);
    return 1;
}
