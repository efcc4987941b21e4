#pragma once
#include <stdbool.h>

// As step_aside, if the recorder is cprof's only thread. Returns once the kernel no longer counts it.
__attribute__((visibility("hidden"))) bool cp_stub_remove_recorder(const char *why_for_good);
