// What `run` and `record` share: their options, the files that they save, and the report that they print.
#pragma once
#include "cli.h"

#include <limits.h>

enum { CLI_MAX_OUTPUTS = 16 };

typedef struct {
    char paths[CLI_MAX_OUTPUTS][PATH_MAX]; // a session writes the first
    size_t count;
    bool is_default, quiet, view;
    cp_setting weight;
} cli_outputs;

extern const cli_option cli_output_options[], cli_recording_options[];

// Takes those options, and checks that the files can be written. `pid` is what %p stands for.
cprof_status cli_plan_outputs(cli_arguments *arguments, int pid, cli_outputs *outputs);
// Gives the last default profile a second name, before the new one takes its place.
void cli_keep_previous(const cli_outputs *outputs);
// Stops the session, which has been writing the first file, then writes the others and reports.
cprof_status cli_finish_session(cprof_session *session, const cli_outputs *outputs);
// The same for a profile that no session has written.
cprof_status cli_save_and_present(const cprof_profile *profile, const cli_outputs *outputs);
