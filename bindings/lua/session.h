// Session objects, and the callbacks that they owe.
//
// The core calls back on a thread of its own, where Lua must not run. So those calls only leave a note, and the Lua
// callbacks run when the state next calls into a session, a future or cprof.poll.
#pragma once
#include "module.h"

#include <semaphore.h>

#define CP_LUA_SESSION "cprof.Session"

// The user values of a session: its stop callback, and a list of the futures whose callbacks are still owed.
enum { CP_LUA_ON_STOP = 1, CP_LUA_FUTURES };

typedef struct {
    cprof_session *core; // NULL once closed
    sem_t news;          // posted with each note
    atomic_uint stops;
    unsigned stops_delivered;
    unsigned stops_expected; // of the runs seen so far; a note may come a little after its run has ended
    bool gathering;          // the core is making a profile, and may call back with its progress
} cp_lua_session;

typedef struct cp_lua_future cp_lua_future;

// Pushes a future of the session that is the first argument. The argument `callback` is optional.
cp_lua_future *cp_lua_new_future(lua_State *L, int callback, bool gives_profile);
// Takes the result of the call that was given that future. Raises a failure, and otherwise returns 1.
int cp_lua_future_submitted(lua_State *L, cp_lua_future *future, cprof_status status);

// For the core. `user` is a cp_lua_future, except for the first.
cprof_stop_callback cp_lua_note_stop;
cprof_done_callback cp_lua_note_done, cp_lua_note_flushed;
cprof_profile_callback cp_lua_note_profile;

// Runs the callbacks that are due for the session at `index`, and returns how many. Keeps the session from the
// collector while it runs or owes any.
int cp_lua_deliver(lua_State *L, int index);
// Waits for the note of a run that has ended, given the count of stops from when it was running.
void cp_lua_await_stop(cp_lua_session *session, unsigned stops);
// As lua_pcall with no results. Blocking calls fail meanwhile.
int cp_lua_call_back(lua_State *L, int argument_count);
// Raises an error inside a callback.
void cp_lua_check_may_block(lua_State *L);
// From an optional argument in seconds. The core takes 0 for its default, so the least that is given is 1.
uint32_t cp_lua_timeout_ms(lua_State *L, int index, uint32_t absent);

void cp_lua_open_callbacks(lua_State *L);
