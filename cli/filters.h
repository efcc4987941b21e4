// The options shared by the verbs that read a profile.
#pragma once
#include "cli.h"

// The filters of profile/view.h, and --weight.
extern const cli_option cli_filter_options[];

// Writes `text` to standard output if `status` is CPROF_OK, frees it, and returns the exit status.
int cli_print(cprof_status status, cp_bytes *text);
