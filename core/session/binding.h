// What bindings and the command need beyond cprof.h. It is private, and changes with CPROF_ABI_VERSION.
#pragma once
#include "base/values.h"
#include "cprof.h"

// ---- Sessions

// As cprof_session_configure, with no quoting to get right. Unknown names and bad values are CPROF_ERROR_ARGUMENT.
cprof_status cp_session_set(cprof_session *session, const cp_setting *settings, size_t count);
// Whether the calling thread is in a callback of some session.
bool cp_in_session_callback(void);

// ---- The process

// Joins the controllers that the environment names, as under `cprof run`, and honours CPROF_OUTPUT. A binding calls it
// when it loads, after cp_language_add. It does not wait, and does nothing the second time.
void cp_join_from_environment(void);
// Adds a line to the problems of every profile of this process, present and future. Repeats are dropped.
void cp_report_problem(const char *text);
// How many of this process's threads are cprof's own.
int cp_own_thread_count(void);

// A session that follows children changes these variables, in the C environment, when it starts and stops. A language
// with its own copy of the environment reads them back after each start and stop. The list ends with NULL.
extern const char *const cp_environment_names[];

// ---- Markers. Unlike in cprof.h, every size in these markers is given, so text may be empty or hold NULs.

void cp_mark(const cprof_marker *marker);
cprof_span *cp_span_begin(const cprof_marker *marker);
// Opens a page without making it the thread's current one, for a language whose pages follow its tasks. That language
// passes cp_span_id() as the `page` of its markers and walks. cprof_span_end ends it.
cprof_span *cp_page_open(const cprof_marker *marker);
uint64_t cp_span_id(const cprof_span *span); // 0 for NULL
// Makes `page` (0 for none) the calling thread's current page, and returns the one before.
uint64_t cp_page_swap(uint64_t page);
