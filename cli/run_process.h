// The program that `cprof run` runs, as its parent sees it.
#pragma once
#include "cprof.h"

#include <sys/types.h>

// Turns the short forms into a command: app.py, game.lua, or a `module` (which may be NULL). Free the array alone.
cprof_status cli_expand_command(const char *module, char **words, int count, char ***command);

// Call it before any thread starts: from now on, signals meant for the program are kept for it.
void cli_hold_signals(void);
// On failure, `status_if_failed` is what a shell would exit with.
cprof_status cli_launch(char **command, pid_t *pid, int *status_if_failed);
// Forwards signals, and reaps orphans, until the program has ended. Returns its wait status, and leaves it unreaped.
int cli_wait_for(pid_t pid);
// Ends this process as the program ended.
_Noreturn void cli_end_as(int wait_status);
