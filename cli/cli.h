// The verbs of the command. Each takes the arguments from its own name on, and returns the exit status.
#pragma once
#include "base/values.h"

enum { CLI_FAILURE = 1, CLI_USAGE = 2, CLI_MAX_SETTINGS = 64 };

#define CLI_DEFAULT_FILE "profile.cprof"
#define CLI_PREVIOUS_FILE "profile.prev.cprof"

// Prints cprof_last_error() as one line and returns the exit status for `status`.
int cli_fail(cprof_status status);

typedef struct {
    const char *name;  // --hide-native is "hide-native", and gives the setting "hide_native"
    char letter;       // or 0
    const char *value; // what --help calls its value; NULL for a switch, whose setting is then "true"
    const char *meaning;
} cli_option;

typedef struct {
    const char *usage;            // after "cprof "
    const char *about, *examples; // for --help
    const cli_option *options[3]; // lists that each end with a NULL name
    bool stops_at_word;           // the first word, and all after it, is a command to run
} cli_syntax;

typedef struct {
    cp_setting settings[CLI_MAX_SETTINGS]; // in the order given
    size_t count;
    char **words; // what is not an option
    int word_count;
    char names[CLI_MAX_SETTINGS][32];
} cli_arguments;

// Ends the process after --help, or after one line on a wrong option.
void cli_parse(const cli_syntax *syntax, int argc, char **argv, cli_arguments *arguments);
// Removes the first setting of that name and returns its value, or NULL.
const char *cli_take(cli_arguments *arguments, const char *name);

int cli_run(int argc, char **argv);
int cli_view_profile(const cprof_profile *profile);
int cli_report(int argc, char **argv);
int cli_convert(int argc, char **argv);
int cli_diff(int argc, char **argv);
int cli_merge(int argc, char **argv);
int cli_view(int argc, char **argv);
