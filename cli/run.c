// cprof run: a session in this process records a command that runs unchanged in another.
#include "cli.h"

#include "base/error.h"
#include "outputs.h"
#include "platform/trigger.h"
#include "profile/text.h"
#include "profile/view.h"
#include "run_process.h"
#include "session/binding.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const cli_option options[] = {
    {"duration", 0, "T", "stop recording after this long; the program goes on"},
    {"last", 0, "T", "keep only the recent past, in memory, and save that at the end"},
    {"buffer", 0, "SIZE", "the memory that --last may use (64M)"},
    {"save-when", 0, "SPAN>T", "save the recent past (30s) to OUTPUT.slow-N.cprof when that span takes longer"},
    {"save-gap", 0, "T", "the least time between two such saves (10s)"},
    {"save-limit", 0, "N", "the most such saves (100)"},
    {"standby", 0, NULL, "record nothing until cprof record, top or dump asks"},
    {"module", 'm', "MODULE", "run a Python module, as python -m does"},
    {0},
};

static const cli_syntax syntax = {
    "run [OPTIONS] [--] COMMAND [ARG...]\n       cprof run [OPTIONS] app.py | game.lua | -m MODULE [ARG...]",
    "Runs a program unchanged, records it and all its children, saves the profile and prints a report.\n"
    "It ends as the program did.",
    "  cprof run app.py\n  cprof run -o slow.html -m pytest tests/\n  cprof run --rate 100 --last 5m -- gunicorn "
    "app:app",
    {cli_output_options, cli_recording_options, options},
    .stops_at_word = true,
};

typedef struct {
    cli_outputs outputs;
    bool standby;
    const char *module;
    char **command;
    cli_program program;
} plan;

static cprof_status make_plan(cli_arguments *arguments, plan *run) {
    run->module = cli_take(arguments, "module");
    run->standby = cli_take_switch(arguments, "standby");
    if (cp_setting_value(arguments->settings, arguments->count, "no_auto_markers"))
        setenv("CPROF_AUTO_MARKERS", "0", true);
    cli_negate_switches(arguments);
    for (size_t i = 0; run->standby && i < arguments->count; i++)
        if (!cp_is_listed("quiet children auto_markers", ' ', arguments->settings[i].name))
            return cp_fail(CPROF_ERROR_ARGUMENT, "--standby records nothing, so give '%s' to cprof record",
                           arguments->settings[i].name);
    CP_TRY(cli_expand_command(run->module, arguments->words, arguments->word_count, &run->command));
    CP_TRY(cli_prepare_program(run->command, &run->program));
    if (run->standby) return cli_take_switch(arguments, "quiet"), CPROF_OK;
    return cli_plan_outputs(arguments, run->program.pid, &run->outputs);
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
    cp_setting purpose = run->standby ? (cp_setting){"standby", "true"} : (cp_setting){"output", run->outputs.paths[0]};
    CP_TRY(cp_session_set(session, &purpose, 1));
    return cprof_session_start(session);
}

// The links of a recording end with its duration. These keep the program within reach of `cprof record`.
static void stand_by_too(const cli_arguments *arguments, const plan *run) {
    static cprof_session *session;
    cp_setting settings[] = {{"standby", "true"},
                             {"children", cp_setting_value(arguments->settings, arguments->count, "children")}};
    if ((session = cprof_session_create(CPROF_BACKEND_IN_PROCESS)) &&
        cp_session_set_command(session, run->program.pid, "") == CPROF_OK &&
        cp_session_set(session, settings, CP_COUNT(settings)) == CPROF_OK)
        cprof_session_start(session);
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
    if (cp_setting_value(arguments.settings, arguments.count, "duration")) stand_by_too(&arguments, &run);
    int launch_status = cli_launch(&run.program, run.command[0]);
    if (launch_status) {
        cli_fail(CPROF_ERROR_IO);
        cp_session_abandon(session);
        return launch_status;
    }
    cli_keep_previous(&run.outputs);
    if (!run.standby) cp_triggers_warm_up();
    int wait_status = cli_wait_for(&run.program);
    if (!cp_session_check_command(session, run.command[0]) && (run.outputs.quiet || run.standby))
        cli_fail(CPROF_ERROR_STATE);
    status = run.standby ? cprof_session_stop(session) : cli_finish_session(session, &run.outputs);
    if (status != CPROF_OK) cli_fail(status);
    waitpid(run.program.pid, NULL, 0);
    cli_end_as(status != CPROF_OK && wait_status == 0 ? W_EXITCODE(CLI_FAILURE, 0) : wait_status);
}
