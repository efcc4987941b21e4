// cprof run: a session in this process records a command that runs unchanged in another.
#include "cli.h"

#include "base/error.h"
#include "base/output.h"
#include "export/export.h"
#include "platform/platform.h"
#include "platform/trigger.h"
#include "profile/report.h"
#include "run_process.h"
#include "session/binding.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_OUTPUTS = 16 };

static const cli_option options[] = {
    {"output", 'o', "FILE", "where to save, by suffix; repeatable; %p is the pid, %t the time (profile.cprof)"},
    {"rate", 0, "HZ", "samples a second; 0 records markers only (1000)"},
    {"no-native", 0, NULL, "leave out native frames"},
    {"no-children", 0, NULL, "record only the first process"},
    {"no-auto-markers", 0, NULL, "leave out the markers for collections, imports and handed-over work"},
    {"threads", 0, "PATTERN", "record only threads whose names hold one of these comma-separated patterns"},
    {"categories", 0, "LIST", "record only markers of these categories"},
    {"duration", 0, "T", "stop recording after this long; the program goes on"},
    {"last", 0, "T", "keep only the recent past, in memory, and save that at the end"},
    {"buffer", 0, "SIZE", "the memory that --last may use (64M)"},
    {"max-size", 0, "SIZE", "stop adding to the file at this size"},
    {"weight", 0, "wall|cpu|gil", "what the report and the formats with one weight count"},
    {"quiet", 'q', NULL, "print no report"},
    {"view", 0, NULL, "open the viewer afterwards"},
    {"module", 'm', "MODULE", "run a Python module, as python -m does"},
    {0},
};

static const cli_syntax syntax = {
    "run [OPTIONS] [--] COMMAND [ARG...]\n       cprof run [OPTIONS] app.py | game.lua | -m MODULE [ARG...]",
    "Runs a program unchanged, records it and all its children, saves the profile and prints a report.\n"
    "It ends as the program did.",
    "  cprof run app.py\n  cprof run -o slow.html -m pytest tests/\n  cprof run --rate 100 --last 5m -- gunicorn "
    "app:app",
    {options},
    .stops_at_word = true,
};

typedef struct {
    char outputs[MAX_OUTPUTS][PATH_MAX]; // the session writes the first
    size_t output_count;
    bool default_output, quiet, view;
    cp_setting weight;
    const char *module;
    char **command;
    cli_program program;
} plan;

// What is recorded goes to a .cprof, if there is one among the outputs, and the others are made from that.
static cprof_status plan_outputs(cli_arguments *arguments, plan *run) {
    for (const char *given; (given = cli_take(arguments, "output")); run->output_count++) {
        if (run->output_count == MAX_OUTPUTS)
            return cp_fail(CPROF_ERROR_ARGUMENT, "at most %d outputs are possible", MAX_OUTPUTS);
        char *path = run->outputs[run->output_count];
        if (cp_export_is_native(given) && run->output_count)
            path = run->outputs[0], strcpy(run->outputs[run->output_count], path);
        cp_expand_path(given, run->program.pid, path, PATH_MAX);
        CP_TRY(cp_export_check_suffix(path));
        CP_TRY(cp_output_check(path));
    }
    run->default_output = !run->output_count;
    if (run->default_output) strcpy(run->outputs[run->output_count++], CLI_DEFAULT_FILE);
    return CPROF_OK;
}

static bool take_switch(cli_arguments *arguments, const char *name) {
    bool given = false;
    while (cli_take(arguments, name)) given = true;
    return given;
}

static cprof_status make_plan(cli_arguments *arguments, plan *run) {
    run->quiet = take_switch(arguments, "quiet");
    run->view = take_switch(arguments, "view");
    for (const char *weight; (weight = cli_take(arguments, "weight")); run->weight = (cp_setting){"weight", weight})
        CP_TRY(cp_parse_choice("weight", weight, "wall|cpu|gil", &(int){0}));
    run->module = cli_take(arguments, "module");
    for (cp_setting *setting = arguments->settings; setting < arguments->settings + arguments->count; setting++) {
        if (!strcmp(setting->name, "no_auto_markers")) setenv("CPROF_AUTO_MARKERS", "0", true);
        if (!strncmp(setting->name, "no_", 3)) *setting = (cp_setting){setting->name + 3, "false"};
    }
    CP_TRY(cli_expand_command(run->module, arguments->words, arguments->word_count, &run->command));
    CP_TRY(cli_prepare_program(run->command, &run->program));
    return plan_outputs(arguments, run);
}

static cprof_status start_session(cprof_session *session, const cli_arguments *arguments, const plan *run) {
    cp_bytes title = {0};
    if (run->module) cp_bytes_printf(&title, "-m %s", run->module);
    for (int i = 0; i < arguments->word_count; i++)
        cp_bytes_printf(&title, "%s%s", title.size ? " " : "", arguments->words[i]);
    cprof_status status = cp_session_set_command(session, run->program.pid, title.size ? (char *)title.data : "");
    cp_bytes_free(&title);
    CP_TRY(status);
    CP_TRY(cp_session_set(session, arguments->settings, arguments->count));
    CP_TRY(cp_session_set(session, &(cp_setting){"output", run->outputs[0]}, 1));
    return cprof_session_start(session);
}

// Shown on a terminal, once the work has taken long enough to be wondered about.
static void show_progress(double fraction, const char *step, __attribute__((unused)) void *unused) {
    enum { WIDTH = 30 };
    static uint64_t began;
    static bool shown;
    if (!began) began = cp_now();
    if (fraction >= 1 && shown) fputs("\r\033[K", stderr);
    shown = fraction < 1 && cp_now() > began + 300 * CP_MILLISECOND && isatty(STDERR_FILENO);
    if (shown)
        fprintf(stderr, "\rcprof: [%-*.*s] %s\033[K", WIDTH, (int)(fraction * WIDTH), "##############################",
                step);
}

// A second name for the last profile, made before the new one takes its place.
static void keep_previous(void) {
    const char *spare = CLI_PREVIOUS_FILE ".partial";
    unlink(spare);
    if (link(CLI_DEFAULT_FILE, spare) == 0)
        rename(spare, CLI_PREVIOUS_FILE);
    else
        rename(CLI_DEFAULT_FILE, CLI_PREVIOUS_FILE);
    unlink(spare);
}

static cprof_status present(const cprof_profile *profile, const plan *run) {
    size_t weighted = run->weight.name != NULL;
    cp_bytes text = {0};
    for (size_t i = 0; i < run->output_count; i++) {
        const char *path = run->outputs[i];
        bool native = cp_export_is_native(path);
        if (i || (weighted && !native)) CP_TRY(cp_export(profile, path, &run->weight, native ? 0 : weighted));
    }
    if (run->quiet) return CPROF_OK;
    cprof_status status = cp_report(profile, &run->weight, weighted, &text);
    for (size_t i = 0; i < run->output_count; i++) cp_bytes_printf(&text, "%s%s", i ? ", " : "Saved ", run->outputs[i]);
    cp_bytes_printf(&text, run->default_output ? ".  Next: cprof view | cprof diff\n" : ".\n");
    if (status == CPROF_OK && !text.failed) fputs((char *)text.data, stderr);
    cp_bytes_free(&text);
    return status;
}

static cprof_status finish(cprof_session *session, const plan *run) {
    CP_TRY(cp_session_stop_with_progress(session, show_progress));
    if (run->quiet && !run->view && run->output_count == 1 && !run->weight.name)
        return show_progress(1, "", NULL), CPROF_OK;
    cprof_profile *profile;
    CP_TRY(cprof_session_profile(session, show_progress, NULL, &profile));
    cprof_status status = present(profile, run);
    if (status == CPROF_OK && run->view) cli_view_profile(profile);
    cprof_profile_destroy(profile);
    return status;
}

int cli_run(int argc, char **argv) {
    static plan run;
    cli_arguments arguments;
    cli_parse(&syntax, argc, argv, &arguments);
    cprof_status status = make_plan(&arguments, &run);
    if (status != CPROF_OK) return cli_fail(status);

    cprof_session *session = cprof_session_create(CPROF_BACKEND_IN_PROCESS);
    status = session ? start_session(session, &arguments, &run) : CPROF_ERROR_MEMORY;
    if (status != CPROF_OK) return cli_fail(status);
    int launch_status = cli_launch(&run.program, run.command[0]);
    if (launch_status) {
        cli_fail(CPROF_ERROR_IO);
        cp_session_abandon(session);
        return launch_status;
    }
    if (run.default_output) keep_previous();
    cp_triggers_warm_up();
    int wait_status = cli_wait_for(&run.program);
    if (!cp_session_check_command(session, run.command[0]) && run.quiet) cli_fail(CPROF_ERROR_STATE);
    status = finish(session, &run);
    if (status != CPROF_OK) cli_fail(status);
    waitpid(run.program.pid, NULL, 0);
    cli_end_as(status != CPROF_OK && wait_status == 0 ? W_EXITCODE(CLI_FAILURE, 0) : wait_status);
}
