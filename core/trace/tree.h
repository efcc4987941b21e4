// A thread's tree of call paths, which that thread writes and the recorder reads.
#pragma once
#include "base/map.h"
#include "sampler/frames.h"
#include "trace/trace.h"

typedef struct cp_trace_node {
    _Atomic uint64_t calls, ticks; // ticks while it was the innermost call
    uint64_t key;
    struct cp_trace_node *parent, *last_child, *older;
    uint32_t depth;
    cp_function function; // its text follows the node
    // The recorder's.
    uint64_t collected_calls, collected_ticks;
    const cp_frame *frame;
    unsigned frame_epoch;
} cp_trace_node;

typedef struct cp_trace_tree {
    struct cp_trace_tree *next;
    cp_trace_node *_Atomic newest;
    atomic_int owners; // its thread and the recorder, until each lets go
    unsigned generation;
    int64_t tid;
    char thread_name[CP_OS_NAME_SIZE];
    size_t size; // in bytes
    cp_trace_node root;
} cp_trace_tree;

// The trees made since the last call.
cp_trace_tree *cp_trace_take_trees(void);
void cp_trace_tree_release(cp_trace_tree *tree);
// How many calls found no memory since the last call.
uint64_t cp_trace_take_lost(void);
void cp_trace_switch(bool on);
