// What bindings and the command need beyond cprof.h. It is private, and changes with CPROF_ABI_VERSION.
#pragma once
#include "base/values.h"
#include "cprof.h"
#include "marker/marker.h"

// ---- Sessions

// As cprof_session_configure, with no quoting to get right. Unknown names and bad values are CPROF_ERROR_ARGUMENT.
cprof_status cp_session_set(cprof_session *session, const cp_setting *settings, size_t count);
// Whether the calling thread is in a callback of some session.
bool cp_in_session_callback(void);
// While this thread is blocked in a session, `interrupted` is asked every 50 ms with no lock held. True makes the call
// return CPROF_ERROR_TIMEOUT; the operation goes on. NULL removes it.
void cp_set_wait_check(bool (*interrupted)(void *context), void *context);

// ---- The process

// Joins the controllers that the environment names, as under `cprof run`, and honours CPROF_OUTPUT. A binding calls it
// when it loads, after cp_language_add. It does not wait, and does nothing the second time.
void cp_join_from_environment(void);
// Adds a line to the problems of every profile of this process, present and future. Repeats are dropped.
void cp_report_problem(const char *text);
// As cprof_session_clear_pages, for every session that records this process.
void cp_clear_pages(void);
// How many of this process's threads are cprof's own.
int cp_own_thread_count(void);

// A session that follows children changes these variables, in the C environment, when it starts and stops. A language
// with its own copy of the environment reads them back after each start and stop. The list ends with NULL.
extern const char *const cp_environment_names[];
