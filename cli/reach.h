// Which running programs `ps`, `record`, `top` and `dump` mean, and a session that records them.
#pragma once
#include "cli.h"

typedef struct {
    int64_t pid;        // 0 for all
    const char *socket; // or NULL
} cli_target;

extern const cli_option cli_target_options[];

// Takes those options, and a pid given as the only word.
cprof_status cli_take_target(cli_arguments *arguments, cli_target *target);
// Starts a session with the `defaults`, which are as for cprof_session_configure, and the remaining arguments.
cprof_status cli_start_on_target(const cli_target *target, const char *defaults, const cli_arguments *arguments,
                                 cprof_session **session);
// False once the process has ended; always true for all programs.
bool cli_target_lives(const cli_target *target);

// From now on SIGINT, SIGTERM and SIGHUP wait to be read from the returned descriptor, and so does `also`, unless 0.
int cli_catch_signals(int also);
// The next of those signals, or 0 after the timeout or once `other`, unless it is -1, can be read.
int cli_next_signal(int signals, int other, uint64_t timeout);
