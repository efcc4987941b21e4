// Puts into words what a loaded profile lacks.
#include "profile/loader.h"
#include "profile/text.h"

#include <inttypes.h>

enum { MOST_NAMED = 3 }; // processes in one line

static void add_line(cp_loader *loader, bool note, const char *format, uint64_t count) {
    cp_bytes line = {0};
    cp_bytes_printf(&line, format, cp_count_label(count).text, cp_plural(count));
    cp_build_line(&loader->builder, note, &line);
}

static void describe_file(cp_loader *loader) {
    if (loader->truncated)
        add_line(loader, false, "the file is truncated: its whole segments were read, and the rest is missing", 0);
    else if (!loader->has_end && !loader->damaged)
        add_line(loader, false, "the recording was cut short: it has no end, so its last moments may be missing", 0);
    if (loader->damaged)
        add_line(loader, false, "the file is damaged: %s part%s of it could not be read", loader->damaged);
    if (loader->malformed) add_line(loader, false, "%s malformed record%s could not be used", loader->malformed);
}

static void describe_losses(cp_loader *loader) {
    static const char *const formats[CP_LOSS_KINDS] = {
        [CP_LOSS_SAMPLES_DROPPED] = "%s sample%s dropped; the time went to each thread's next sample",
        [CP_LOSS_SAMPLES_OVERWRITTEN] = "%s older sample%s overwritten; a larger buffer keeps more",
        [CP_LOSS_SAMPLES_DISCARDED] = "%s later sample%s discarded, for the buffer or file was full",
        [CP_LOSS_MARKERS_DROPPED] = "%s marker%s dropped, having come faster than they could be kept",
        [CP_LOSS_MARKERS_OVERWRITTEN] = "%s older marker%s overwritten; a larger buffer keeps more",
        [CP_LOSS_MARKERS_DISCARDED] = "%s later marker%s discarded, for the buffer or file was full",
    };
    for (int kind = 0; kind < CP_LOSS_KINDS; kind++) {
        uint64_t count = loader->profile->stats.lost[kind];
        // A few dropped samples are part of sampling, and lose no time.
        bool slight = kind == CP_LOSS_SAMPLES_DROPPED && count <= 10 + loader->profile->samples.count / 100;
        if (count) add_line(loader, slight, formats[kind], count);
    }
}

static void name_process(const cprof_profile *profile, const cp_profile_process *process, cp_bytes *line) {
    cp_bytes_printf(line, "%" PRIu64, process->pid);
    if (process->name) cp_bytes_printf(line, " (%s)", cp_profile_string(profile, process->name));
}

// How processes ended, when that is worth a line.
enum { ORDINARY, ABRUPT, FIRST_SIGNAL, ENDINGS = FIRST_SIGNAL + 128 };

static bool is_settled(const cp_loader *loader, size_t process) {
    return loader->streams.items[loader->processes.items[process].last_stream].settled;
}

static unsigned ending_of(const cp_loader *loader, size_t index) {
    const cp_profile_process *process = &loader->profile->processes.items[index];
    if (!process->exited || loader->processes.items[index].index == CP_NONE) return ORDINARY;
    if (process->exit_kind == CP_EXIT_SIGNAL) return FIRST_SIGNAL + process->exit_code % 128;
    return process->exit_kind == CP_EXIT_STATUS || is_settled(loader, index) ? ORDINARY : ABRUPT;
}

static void describe_ending(cp_loader *loader, unsigned ending, size_t count) {
    const cprof_profile *profile = loader->profile;
    cp_bytes line = {0};
    cp_bytes_printf(&line, count == 1 ? "process " : "processes ");
    uint64_t gap = 0;
    for (size_t i = 0, named = 0; i < profile->processes.count; i++) {
        if (ending_of(loader, i) != ending) continue;
        uint64_t whole_until = loader->streams.items[loader->processes.items[i].last_stream].latest;
        const cp_profile_process *process = &profile->processes.items[i];
        if (!is_settled(loader, i))
            gap = CP_MAX(gap, process->end - cp_clamp(whole_until, process->start, process->end));
        if (named == MOST_NAMED) continue;
        if (named++) cp_bytes_printf(&line, ", ");
        name_process(profile, process, &line);
    }
    if (count > MOST_NAMED) cp_bytes_printf(&line, " and %zu more", count - MOST_NAMED);
    const char *signal = ending == ABRUPT ? NULL : sigabbrev_np((int)(ending - FIRST_SIGNAL));
    if (ending == ABRUPT)
        cp_bytes_printf(&line, " ended abruptly");
    else if (signal)
        cp_bytes_printf(&line, " %s killed by SIG%s", count == 1 ? "was" : "were", signal);
    else
        cp_bytes_printf(&line, " %s killed by signal %u", count == 1 ? "was" : "were", ending - FIRST_SIGNAL);
    if (gap)
        cp_bytes_printf(&line, "; cut short by %s%s", count == 1 ? "" : "up to ", cp_duration_label((int64_t)gap).text);
    cp_build_line(&loader->builder, false, &line);
}

static void describe_exits(cp_loader *loader) {
    size_t counts[ENDINGS] = {0};
    for (size_t i = 0; i < loader->processes.count; i++) counts[ending_of(loader, i)]++;
    for (unsigned ending = ABRUPT; ending < ENDINGS; ending++)
        if (counts[ending]) describe_ending(loader, ending, counts[ending]);
}

// A line that several processes share is said once.
static void add_recorded_problems(cp_loader *loader) {
    const cprof_profile *profile = loader->profile;
    struct {
        uint64_t pid, others;
    } *sources = cp_zeroed(&loader->builder.failed, profile->strings.count, sizeof *sources);
    for (size_t i = 0; sources && i < loader->problems.count; i++) {
        const struct cp_loaded_problem *problem = &loader->problems.items[i];
        sources[problem->text].others += sources[problem->text].pid && sources[problem->text].pid != problem->pid;
        sources[problem->text].pid = problem->pid;
    }
    for (size_t i = 0; sources && i < loader->problems.count; i++) {
        const struct cp_loaded_problem *problem = &loader->problems.items[i];
        uint64_t pid = sources[problem->text].pid;
        bool only_process = profile->processes.count == 1 && profile->processes.items[0].pid == pid;
        cp_bytes line = {0};
        if (sources[problem->text].others)
            cp_bytes_printf(&line, "process %" PRIu64 " and others: ", pid);
        else if (pid && !only_process)
            cp_bytes_printf(&line, "process %" PRIu64 ": ", pid);
        cp_text text = cp_profile_text(profile, problem->text);
        cp_bytes_add(&line, text.data, text.size);
        cp_build_line(&loader->builder, problem->note, &line);
    }
    free(sources);
}

void cp_describe_problems(cp_loader *loader) {
    describe_file(loader);
    if (!loader->saved) {
        describe_losses(loader);
        describe_exits(loader);
    }
    add_recorded_problems(loader);
}
