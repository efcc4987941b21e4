// The program that `cprof run` runs, as its parent sees it.
#pragma once
#include "cprof.h"

#include <sys/types.h>

// Turns the short forms into a command: app.py, game.lua, or a `module` (which may be NULL). Free the array alone.
cprof_status cli_expand_command(const char *module, char **words, int count, char ***command);

typedef struct {
    pid_t pid;
    int channel; // to its process, until it is launched
} cli_program;

// Makes the program's process, which waits to be launched and otherwise ends with this one. Call it before any thread
// starts: from now on, signals meant for the program are kept for it.
cprof_status cli_prepare_program(char **command, cli_program *program);
// Runs the command with this process's present environment. Returns 0, or what a shell would exit with.
int cli_launch(const cli_program *program, const char *name);
// Forwards signals, and reaps orphans, until the program has ended. Returns its wait status, and leaves it unreaped.
int cli_wait_for(const cli_program *program);
// Ends this process as the program ended.
_Noreturn void cli_end_as(int wait_status);
