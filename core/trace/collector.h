// The recorder's side of trace mode: takes from the threads' trees what each call path has gained.
#pragma once
#include "sampler/sampler.h"

typedef struct {
    const cp_thread_info *thread;
    const cp_stack *stack;
    uint64_t calls, self; // nanoseconds
} cp_traced_calls;

typedef void cp_traced_calls_found(void *context, const cp_traced_calls *calls);

typedef struct {
    struct cp_trace_tree *trees;
    unsigned frame_epoch; // raise it when the sampler frees its frames
    uint64_t first_tick, first_time, next_due;
    uint64_t lost; // calls; the caller reports and resets it
    cp_stack stack;
} cp_trace_collector;

void cp_trace_collector_switch(cp_trace_collector *collector, bool on);
// Unless `fence`, it does nothing until it is due.
void cp_trace_collect(cp_trace_collector *collector, cp_sampler *sampler, bool fence, cp_traced_calls_found *found,
                      void *context);
