// What `top` and `dump` say about a thread.
#pragma once
#include "profile/profile.h"

// The latest sample that has the thread's stack, or else its latest, or NULL.
const cp_profile_sample *cli_latest_sample(const cprof_profile *profile, const cp_profile_thread *thread);
// "running", "waiting", "waiting for the GIL" and so on.
const char *cli_state_words(const cp_profile_sample *sample);
// Appends "name (file:line)" or "symbol [library]", safe for a terminal.
void cli_add_frame(cp_bytes *text, const cprof_profile *profile, uint32_t frame, bool whole_path);
