// The threads' side. A tree that has grown large is left to the recorder and a new one begun, so a run of any length
// loses nothing while the recorder keeps up.
#include "trace/tree.h"

#include "buffer/writer.h"
#include "sampler/interrupts.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_PATH_DEPTH = 256, MAX_OPEN_CALLS = 1 << 20, TREE_SIZE = 8 << 20, ALL_TREES_SIZE = 64 << 20 };

typedef struct {
    cp_trace_node *node;
    uintptr_t token;
} open_call;

typedef struct {
    unsigned generation;
    uint64_t last_tick;
    cp_trace_tree *tree;
    CP_ARRAY(open_call) calls; // the first stands for the root
    cp_map nodes;              // by parent and key
    size_t size_limit;
} tracer;

_Atomic unsigned cp_trace_generation;
static _Thread_local tracer *this_tracer __attribute__((tls_model("initial-exec")));
static pthread_key_t tracer_key;
static cp_trace_tree *_Atomic new_trees;
static _Atomic size_t all_trees_size;
static _Atomic uint64_t lost;
static _Atomic uintptr_t watchers[CP_MAX_LANGUAGES];

void cp_trace_watch(void (*changed)(void)) {
    for (size_t i = 0; i < CP_MAX_LANGUAGES; i++) {
        uintptr_t present = 0;
        if (atomic_compare_exchange_strong(&watchers[i], &present, (uintptr_t)changed) || present == (uintptr_t)changed)
            return;
    }
}

void cp_trace_switch(bool on) {
    if (on == cp_tracing()) return;
    cp_trace_generation++;
    for (size_t i = 0; i < CP_MAX_LANGUAGES && watchers[i]; i++) ((void (*)(void))atomic_load(&watchers[i]))();
}

cp_trace_tree *cp_trace_take_trees(void) { return atomic_exchange(&new_trees, NULL); }
uint64_t cp_trace_take_lost(void) { return atomic_exchange(&lost, 0); }

void cp_trace_tree_release(cp_trace_tree *tree) {
    if (!tree || --tree->owners) return;
    for (cp_trace_node *node = tree->newest, *older; node; node = older) older = node->older, free(node);
    all_trees_size -= tree->size;
    free(tree);
}

static void destroy_tracer(void *pointer) {
    tracer *self = pointer;
    this_tracer = NULL;
    cp_trace_tree_release(self->tree);
    cp_map_free(&self->nodes);
    free(self->calls.items);
    free(self);
}

// The parent's trees are abandoned, and untouched cost the child nothing.
static void after_fork_in_child(void) {
    cp_trace_generation += cp_tracing();
    new_trees = NULL;
    all_trees_size = lost = 0;
    if (this_tracer) pthread_setspecific(tracer_key, this_tracer = NULL);
}

__attribute__((constructor(104))) static void set_up(void) {
    pthread_key_create(&tracer_key, destroy_tracer);
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static uint64_t path_key(const cp_trace_node *parent, uint64_t key) { return key ^ (uintptr_t)parent; }

static cp_trace_node *add_node(tracer *self, cp_trace_node *parent, uint64_t key, cp_function function) {
    size_t size = sizeof(cp_trace_node) + function.name.size + function.file.size;
    cp_trace_node *node = all_trees_size < ALL_TREES_SIZE ? malloc(size) : NULL;
    if (!node || !cp_map_put(&self->nodes, path_key(parent, key), (uintptr_t)node)) return free(node), NULL;
    char *text = (char *)(node + 1);
    function.name.data = memcpy(text, function.name.data, function.name.size);
    function.file.data = memcpy(text + function.name.size, function.file.data, function.file.size);
    *node = (cp_trace_node){
        .key = key, .parent = parent, .older = self->tree->newest, .depth = parent->depth + 1, .function = function};
    self->tree->newest = node;
    self->tree->size += size;
    all_trees_size += size;
    return node;
}

// Every call under a very deep path goes directly under this node.
static cp_trace_node *truncation(tracer *self) {
    enum { KEY = 1 };
    cp_trace_node *root = &self->tree->root, *node = cp_map_pointer(&self->nodes, path_key(root, KEY));
    cp_function function = {CP_FRAME_INVENTED, .name = cp_text_of("[truncated]"), .file = cp_text_of("")};
    return node ? node : add_node(self, root, KEY, function);
}

static cp_trace_node *parent_at(tracer *self, size_t depth) {
    return depth <= MAX_PATH_DEPTH ? self->calls.items[depth - 1].node : truncation(self);
}

// Keeps the open calls, unless tracing has stopped since they were made.
static bool begin_tree(tracer *self, unsigned generation) {
    cp_trace_tree *tree = calloc(1, sizeof *tree), *old = self->tree;
    if (!tree || !CP_RESERVE(&self->calls, 1)) return free(tree), false;
    tree->owners = 2;
    tree->generation = generation, tree->tid = cp_thread_id();
    pthread_getname_np(pthread_self(), tree->thread_name, sizeof tree->thread_name);
    if (self->generation != generation) self->calls.count = 1, self->last_tick = cp_ticks();
    self->generation = generation, self->tree = tree;
    self->calls.items[0] = (open_call){&tree->root};
    cp_map_free(&self->nodes);
    for (size_t depth = 1; depth < self->calls.count; depth++) {
        cp_trace_node *parent = parent_at(self, depth), **node = &self->calls.items[depth].node;
        cp_trace_node *copy = parent ? cp_map_pointer(&self->nodes, path_key(parent, (*node)->key)) : NULL;
        if (parent && !copy) copy = add_node(self, parent, (*node)->key, (*node)->function);
        if (!(*node = copy)) self->calls.count = depth;
    }
    self->size_limit = tree->size + TREE_SIZE;
    cp_trace_tree_release(old);
    for (tree->next = new_trees; !atomic_compare_exchange_weak(&new_trees, &tree->next, tree);) continue;
    return true;
}

__attribute__((noinline)) static tracer *prepare(unsigned generation) {
    if (!this_tracer && (this_tracer = calloc(1, sizeof *this_tracer))) pthread_setspecific(tracer_key, this_tracer);
    cp_introduce_thread(cp_thread_writer_get());
    return this_tracer && begin_tree(this_tracer, generation) ? this_tracer : NULL;
}

__attribute__((noinline)) static cp_trace_node *first_call(tracer *self, uint64_t key, cp_trace_describer *describe,
                                                           void *function) {
    if (self->tree->size > self->size_limit) begin_tree(self, self->generation);
    cp_trace_node *parent = parent_at(self, self->calls.count);
    cp_trace_node *node = parent ? cp_map_pointer(&self->nodes, path_key(parent, key)) : NULL;
    if (node || !parent) return node;
    cp_description found;
    memset(&found, 0, offsetof(cp_description, name));
    if (!describe(function, &found)) return NULL;
    return add_node(self, parent, key,
                    (cp_function){found.kind, found.flags, found.first_line, .name = {found.name, found.name_size},
                                  .file = {found.file, found.file_size}});
}

// Only this thread writes, so the two halves need not be one atomic step.
static inline void add(_Atomic uint64_t *counter, uint64_t more) {
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + more, memory_order_relaxed);
}

static inline cp_trace_node *bill_innermost(tracer *self) {
    cp_trace_node *node = self->calls.items[self->calls.count - 1].node;
    uint64_t now = cp_ticks();
    if (now > self->last_tick) add(&node->ticks, now - self->last_tick);
    self->last_tick = now;
    return node;
}

void cp_trace_call(uint64_t key, uintptr_t token, bool counts, cp_trace_describer *describe, void *function) {
    unsigned generation = atomic_load_explicit(&cp_trace_generation, memory_order_relaxed);
    tracer *self = this_tracer;
    if (!(generation & 1)) return;
    if ((!self || self->generation != generation) && !(self = prepare(generation))) return (void)(lost += counts);
    cp_trace_node *parent = bill_innermost(self), *node = parent->last_child;
    if (self->calls.count > MAX_PATH_DEPTH)
        node = NULL;
    else if (!node || node->key != key)
        node = parent->last_child = cp_map_pointer(&self->nodes, path_key(parent, key));
    if (!node && !(node = first_call(self, key, describe, function))) return (void)(lost += counts);
    add(&node->calls, counts);
    // Switches between coroutines can leave calls open for ever.
    if (self->calls.count == MAX_OPEN_CALLS || !CP_PUSH(&self->calls, (open_call){node, token})) self->calls.count = 1;
}

void cp_trace_return(uintptr_t token) {
    tracer *self = this_tracer;
    if (!self || !self->tree || self->generation != atomic_load_explicit(&cp_trace_generation, memory_order_relaxed))
        return;
    size_t depth = self->calls.count - 1;
    while (depth && self->calls.items[depth].token != token) depth--;
    if (!depth) return;
    bill_innermost(self);
    self->calls.count = depth;
}
