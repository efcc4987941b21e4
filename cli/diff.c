// cprof diff
#include "base/error.h"
#include "base/json.h"
#include "filters.h"
#include "profile/query.h"
#include "profile/report.h"
#include "profile/text.h"

#include <unistd.h>

static const cli_option options[] = {
    {"fail-above", 0, "PERCENT", "exit with 1 if the total grew by more than this, and by more than noise"},
    {"by", 'b', "KEY", "compare by function, line, file, thread, process, marker or page"},
    {"n", 'n', "N", "show this many rows; 0 for all"},
    {"json", 0, NULL, "print JSON, with times in nanoseconds"},
    {0},
};

static const cli_syntax syntax = {
    "diff [OLD NEW] [OPTIONS]",
    "Compares two profiles, telling real changes from sampling noise. Unless given, they are the last two "
    "runs:\n" CLI_PREVIOUS_FILE " and " CLI_DEFAULT_FILE ".",
    "  cprof diff\n"
    "  cprof diff main.cprof branch.cprof --weight cpu --fail-above 10",
    {options, cli_filter_options},
};

static cprof_status add_text(cprof_profile *const *profiles, const cp_table *table, cp_bytes *text) {
    cp_report_problems(profiles[0], "Problem in the old profile", text);
    cp_report_problems(profiles[1], "Problem in the new profile", text);
    return cp_table_text(table, text);
}

static cprof_status add_json(cprof_profile *const *profiles, const cp_table *table, cp_bytes *json) {
    for (int i = 0; i < 2; i++) {
        cp_json_raw(json, i ? ",\n\"new_problems\": " : "{\"old_problems\": ");
        cp_report_json_lines(profiles[i], false, json);
    }
    cp_json_raw(json, ",\n\"diff\": ");
    CP_TRY(cp_table_json(table, json));
    cp_json_raw(json, "}\n");
    return CPROF_OK;
}

static int gate(const cp_table *table, double percent) {
    cp_value total[CP_MAX_COLUMNS];
    cp_table_row(table, 0, total);
    int64_t before = total[cp_table_column(table, "old")].integer, after = total[cp_table_column(table, "new")].integer;
    // A run that recorded nothing must not pass for a fast one.
    if (!after) return cli_fail(cp_fail(CPROF_ERROR_STATE, "the new profile has no time to compare"));
    if (!total[cp_table_column(table, "significant")].boolean ||
        (double)(after - before) <= (double)before * percent / 100)
        return 0;
    return cli_fail(cp_fail(CPROF_ERROR_STATE, "the total grew from %s to %s, by more than %g%%",
                            cp_duration_label(before).text, cp_duration_label(after).text, percent));
}

static cprof_status parse_percent(const char *text, double *percent) {
    size_t size = strlen(text);
    char number[32] = {0};
    memcpy(number, text, CP_MIN(size - (size && text[size - 1] == '%'), sizeof number - 1));
    return cp_parse_number("--fail-above", number, 0, 1e6, percent);
}

int cli_diff(int argc, char **argv) {
    cli_arguments arguments;
    cli_parse(&syntax, argc, argv, &arguments);
    if (arguments.word_count != 0 && arguments.word_count != 2)
        return cli_fail(cp_fail(CPROF_ERROR_ARGUMENT, "diff takes two files, the old and the new, or none"));
    if (!arguments.word_count && access(CLI_PREVIOUS_FILE, F_OK) != 0)
        return cli_fail(
            cp_fail(CPROF_ERROR_IO, "there is no " CLI_PREVIOUS_FILE " here: use cprof run twice, or name two files"));
    const char *limit = cli_take(&arguments, "fail_above");
    bool json = cli_take(&arguments, "json");
    double percent = 0;
    cprof_status status = limit ? parse_percent(limit, &percent) : CPROF_OK;

    static const char *const defaults[] = {CLI_PREVIOUS_FILE, CLI_DEFAULT_FILE};
    cprof_profile *profiles[2] = {0};
    for (int i = 0; i < 2 && status == CPROF_OK; i++)
        status = cprof_profile_load(arguments.word_count ? arguments.words[i] : defaults[i], &profiles[i]);
    cp_table table = {0};
    cp_bytes text = {0};
    if (status == CPROF_OK)
        status = cp_profile_diff(profiles[0], profiles[1], arguments.settings, arguments.count, &table);
    if (status == CPROF_OK) status = (json ? add_json : add_text)(profiles, &table, &text);
    int exit_status = cli_print(status, &text);
    if (!exit_status && limit) exit_status = gate(&table, percent);
    cp_table_free(&table);
    for (int i = 0; i < 2; i++) cprof_profile_destroy(profiles[i]);
    return exit_status;
}
