// The viewer's stacks, and each thread's exact totals for them. With too many, the lightest are folded into their
// callers.
#include "export/viewer.h"

#include <stdlib.h>

enum { MOST_STACKS = 200000, MOST_TOTALS = 300000 };
#define SMALL_CALLS CP_NONE // in place of a frame

typedef struct {
    uint64_t *under;        // by stack: its wall time with all that it calls
    uint32_t *small_calls;  // by number: the number of its "[small calls]", or 0
    cp_profile_stack *kept; // by number
    uint32_t count;
} pruning;

static bool gather_totals(cp_viewer *viewer, uint64_t *under) {
    const cprof_profile *profile = viewer->profile;
    cp_tally *tally = &viewer->merged;
    CP_EACH (thread, profile->threads) {
        cp_tally_thread(viewer->exporter, tally,
                        cp_thread_shown(profile, thread) ? cp_thread_samples(profile, thread) : (cp_samples){0});
        for (uint32_t i = 0; i < tally->stacks.count; i++) {
            under[tally->stacks.rows[i]] += tally->sums[i].wall;
            if (!CP_PUSH(&viewer->totals, (cp_stack_total){tally->stacks.rows[i], tally->sums[i]})) return false;
        }
        viewer->first_total[cp_thread_index(profile, thread) + 1] = viewer->totals.count;
    }
    for (size_t stack = profile->stacks.count - 1; stack; stack--)
        under[profile->stacks.items[stack].parent] += under[stack];
    return true;
}

static void merge_totals(cp_viewer *viewer, uint32_t thread) {
    cp_tally_thread(viewer->exporter, &viewer->merged, (cp_samples){0});
    for (size_t i = viewer->first_total[thread]; i < viewer->first_total[thread + 1]; i++) {
        const cp_stack_total *total = &viewer->totals.items[i];
        cp_sums *sums = &viewer->merged.sums[cp_number(&viewer->merged.stacks, viewer->stack_id[total->stack])];
        sums->wall += total->sums.wall;
        sums->cpu += total->sums.cpu;
        sums->gil += total->sums.gil;
    }
}

// Numbers the stacks that weigh `least` or more, and says whether the result is within the budget.
static bool prune(cp_viewer *viewer, pruning *plan, uint64_t least) {
    const cprof_profile *profile = viewer->profile;
    memset(plan->small_calls, 0, profile->stacks.count * sizeof *plan->small_calls);
    plan->count = 1;
    for (size_t stack = 1; stack < profile->stacks.count; stack++) {
        const cp_profile_stack *row = &profile->stacks.items[stack];
        uint32_t parent = viewer->stack_id[row->parent], *id = &viewer->stack_id[stack];
        if (plan->under[stack] >= least) {
            plan->kept[ *id = plan->count++] = (cp_profile_stack){parent, row->frame};
        } else if (plan->kept[parent].frame == SMALL_CALLS) {
            *id = parent;
        } else {
            if (!plan->small_calls[parent])
                plan->kept[plan->small_calls[parent] = plan->count++] = (cp_profile_stack){parent, SMALL_CALLS};
            *id = plan->small_calls[parent];
        }
    }
    size_t totals = 0;
    for (uint32_t thread = 0; plan->count <= MOST_STACKS && thread < profile->threads.count; thread++) {
        merge_totals(viewer, thread);
        totals += viewer->merged.stacks.count;
    }
    return plan->count <= MOST_STACKS && totals <= MOST_TOTALS;
}

static void write_function(const cp_viewer *viewer, const cp_profile_function *function) {
    cp_json_text(viewer->out, "[", cp_profile_text(viewer->profile, function->name));
    cp_json_text(viewer->out, ",", cp_profile_text(viewer->profile, function->file));
    cp_json_int(viewer->out, ",", cp_is_script(function) ? function->first_line : 0);
    cp_json_int(viewer->out, ",", function->kind);
    cp_json_raw(viewer->out, function->flags & CP_FUNCTION_LIBRARY ? ",0]" : ",1]");
}

// Frame 0 and function 0 are "[small calls]".
static void write_tables(cp_viewer *viewer, const pruning *plan, cp_numbering *functions) {
    const cprof_profile *profile = viewer->profile;
    cp_writer *writer = viewer->exporter->writer;
    cp_bytes *out = viewer->out;
    cp_numbering *frames = &viewer->frames;
    cp_json_raw(out, "\"stacks\":{");
    CP_JSON_COLUMN(writer, "back", plan->count, cp_json_int(out, "", (int64_t)i - plan->kept[i].parent));
    CP_JSON_COLUMN(
        writer, "frame", plan->count,
        cp_json_int(out, "",
                    !i || plan->kept[i].frame == SMALL_CALLS ? 0 : cp_number(frames, plan->kept[i].frame) + 1));
    cp_json_end_table(out, plan->count);
    cp_json_raw(out, ",\"frames\":{");
    CP_JSON_COLUMN(writer, "line", frames->count + 1,
                   cp_json_int(out, "", i ? profile->frames.items[frames->rows[i - 1]].line : 0));
    CP_JSON_COLUMN(
        writer, "function", frames->count + 1,
        cp_json_int(out, "", i ? cp_number(functions, profile->frames.items[frames->rows[i - 1]].function) + 1 : 0));
    cp_json_end_table(out, frames->count + 1);
    cp_json_raw(out, ",");
    CP_JSON_COLUMN(writer, "functions", functions->count + 1, {
        if (i) write_function(viewer, &profile->functions.items[functions->rows[i - 1]]);
        if (!i) cp_bytes_printf(out, "[\"[small calls]\",\"\",0,%d,0]", CP_FRAME_INVENTED);
    });
}

bool cp_viewer_write_calls(cp_viewer *viewer) {
    cp_exporter *exporter = viewer->exporter;
    const cprof_profile *profile = viewer->profile;
    size_t stacks = profile->stacks.count;
    pruning plan;
    cp_numbering functions;
    if (!CP_SCRATCH(exporter, plan.under, stacks) || !CP_SCRATCH(exporter, plan.small_calls, stacks) ||
        !CP_SCRATCH(exporter, plan.kept, stacks) || !CP_SCRATCH(exporter, viewer->stack_id, stacks) ||
        !CP_SCRATCH(exporter, viewer->first_total, profile->threads.count + 1) ||
        !cp_tally_init(exporter, &viewer->merged, profile) ||
        !cp_numbering_init(exporter, &viewer->frames, profile->frames.count) ||
        !cp_numbering_init(exporter, &functions, profile->functions.count) ||
        !cp_allocated(exporter, gather_totals(viewer, plan.under)))
        return false;
    uint64_t least = 0;
    while (!prune(viewer, &plan, least) && least <= plan.under[0])
        least = CP_MAX(least + least / 2, CP_MILLISECOND / 8);
    if (least) {
        cp_json_fixed(&viewer->notes, "\"Thinned: paths of calls that took less than ",
                      (int64_t)(least / CP_MICROSECOND), 3);
        cp_json_raw(&viewer->notes, " ms in all are shown as [small calls]. Their callers' totals are exact.\",");
    }
    write_tables(viewer, &plan, &functions);
    return true;
}

void cp_viewer_write_totals(cp_viewer *viewer, uint32_t thread) {
    cp_writer *writer = viewer->exporter->writer;
    const cp_tally *merged = &viewer->merged;
    cp_bytes *out = viewer->out;
    merge_totals(viewer, thread);
    cp_json_raw(out, ",\"totals\":{");
    CP_JSON_COLUMN(writer, "stack", merged->stacks.count, cp_json_int(out, "", merged->stacks.rows[i]));
    CP_JSON_COLUMN(writer, "wall", merged->stacks.count, cp_viewer_time(out, "", merged->sums[i].wall));
    CP_JSON_COLUMN(writer, "cpu", merged->stacks.count, cp_viewer_time(out, "", merged->sums[i].cpu));
    CP_JSON_COLUMN(writer, "gil", merged->stacks.count, cp_viewer_time(out, "", merged->sums[i].gil));
    cp_json_end_table(out, merged->stacks.count);
}
