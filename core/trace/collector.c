#include "trace/collector.h"

#include "base/values.h"
#include "trace/tree.h"

#include <stdlib.h>

static void adopt_new_trees(cp_trace_collector *collector) {
    for (cp_trace_tree *tree = cp_trace_take_trees(), *next; tree; tree = next) {
        next = tree->next;
        tree->next = collector->trees;
        collector->trees = tree;
    }
}

void cp_trace_collector_switch(cp_trace_collector *collector, bool on) {
    if (on == cp_tracing()) return;
    cp_trace_switch(on);
    if (on) {
        collector->first_tick = cp_ticks(), collector->first_time = cp_now();
        return;
    }
    adopt_new_trees(collector);
    for (cp_trace_tree *tree = collector->trees, *next; tree; tree = next)
        next = tree->next, cp_trace_tree_release(tree);
    free(collector->stack.items);
    *collector = (cp_trace_collector){0};
}

static bool find_stack(cp_trace_collector *collector, cp_sampler *sampler, cp_trace_node *node) {
    if (!CP_RESERVE(&collector->stack, node->depth)) return false;
    collector->stack.count = node->depth;
    for (; node->depth; node = node->parent) {
        if (!node->frame || node->frame_epoch != collector->frame_epoch)
            node->frame = cp_frames_of_function(cp_sampler_frames(sampler), &node->function);
        node->frame_epoch = collector->frame_epoch;
        if (!(collector->stack.items[node->depth - 1] = node->frame)) return false;
    }
    return true;
}

static void collect_tree(cp_trace_collector *collector, cp_sampler *sampler, cp_trace_tree *tree, double tick_length,
                         cp_traced_calls_found *found, void *context) {
    const cp_thread_info *thread = NULL;
    for (cp_trace_node *node = tree->newest; node; node = node->older) {
        uint64_t calls = node->calls - node->collected_calls, ticks = node->ticks - node->collected_ticks;
        if (!calls && !ticks) continue;
        node->collected_calls += calls, node->collected_ticks += ticks;
        if (!thread) thread = cp_sampler_thread(sampler, tree->tid, tree->thread_name);
        if (thread && find_stack(collector, sampler, node))
            found(context,
                  &(cp_traced_calls){thread, &collector->stack, calls, (uint64_t)((double)ticks * tick_length)});
        else
            collector->lost += calls;
    }
}

void cp_trace_collect(cp_trace_collector *collector, cp_sampler *sampler, bool fence, cp_traced_calls_found *found,
                      void *context) {
    enum { SHARE_OF_TIME = 20 };
    uint64_t now = cp_now();
    if (!cp_tracing() || (!fence && now < collector->next_due)) return;
    double tick_length = (double)(now - collector->first_time) / (double)CP_MAX(cp_ticks() - collector->first_tick, 1);
    adopt_new_trees(collector);
    for (cp_trace_tree **link = &collector->trees, *tree; (tree = *link);) {
        bool stale = tree->generation != cp_trace_generation, finished = stale || tree->owners == 1;
        if (!stale) collect_tree(collector, sampler, tree, tick_length, found, context);
        if (!finished) {
            link = &tree->next;
            continue;
        }
        *link = tree->next;
        cp_trace_tree_release(tree);
    }
    collector->lost += cp_trace_take_lost();
    collector->next_due = now + CP_MIN((cp_now() - now) * SHARE_OF_TIME, 100 * CP_MILLISECOND);
}
