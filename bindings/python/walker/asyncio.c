#include "asyncio.h"

#include "code.h"
#include "coroutines.h"
#include "futures.h"
#include "objects.h"
#include "pages.h"
#include "qualified_names.h"
#include "states.h"

enum { MAX_ANCESTORS = 16, MAX_TASKS = 1 << 22 };

static cp_py_key module_key, running_loop_key, current_tasks_key, all_tasks_key, data_key;
static _Atomic uintptr_t current_tasks; // a dict, by loop

#ifdef TASKS_IN_STATE
static _Atomic uintptr_t orphans; // the interpreter's list, which takes over the tasks of a thread that ends

// Patch releases move it by a few words, and no other list is near.
static void find_orphans(cp_memory *memory) {
    enum { MAX_SHIFT = 128 };
    uintptr_t likely = (uintptr_t)RUNTIME(interpreters.main) + TASKS_IN_INTERPRETER, found = 0;
    for (size_t shift = 0; !found && shift <= MAX_SHIFT; shift += sizeof(void *))
        found = is_list(memory, likely + shift) ? likely + shift : is_list(memory, likely - shift) ? likely - shift : 0;
    orphans = found;
}
#else
static void find_orphans(cp_memory *memory) { (void)memory; }
#endif

void cp_py_asyncio_install(cp_memory *memory) {
    find_orphans(memory);
    module_key = cp_py_text_key("_asyncio");
    running_loop_key = cp_py_text_key("__asyncio_running_event_loop__");
    current_tasks_key = cp_py_text_key("_current_tasks");
    all_tasks_key = cp_py_text_key(ALL_TASKS_NAME);
    data_key = cp_py_text_key("data");
    current_tasks = 0;
    cp_py_futures_install();
}

// Before 3.12 a forked child inherits the loop, but does not run it. `process` is that which does, or 0 if not noted.
static uintptr_t noted_loop(cp_memory *memory, uintptr_t state, pid_t *process) {
    *process = 0;
#ifdef LOOP_IN_STATE
    uintptr_t loop = cp_read_word(memory, state + LOOP_IN_STATE);
#else
    uintptr_t loop = cp_py_item(memory, POINTER(memory, state, PyThreadState, dict), &running_loop_key);
    typedef struct {
        PyObject head;
        uintptr_t loop;
        pid_t process;
    } holder;
    if (LOOP_HAS_HOLDER && loop)
        *process = FIELD(memory, loop, holder, process), loop = POINTER(memory, loop, holder, loop);
#endif
    return loop == (uintptr_t)Py_None ? 0 : loop;
}

static uintptr_t running_loop(cp_memory *memory, uintptr_t state) {
    pid_t process;
    uintptr_t loop = noted_loop(memory, state, &process);
    return loop && (!LOOP_HAS_HOLDER || process == getpid()) ? loop : 0;
}

static uintptr_t running_task(cp_memory *memory, uintptr_t state, uintptr_t loop) {
#ifdef TASK_IN_STATE
    (void)loop;
    return cp_read_word(memory, state + TASK_IN_STATE);
#else
    (void)state;
    cp_py_key key = cp_py_identity_key(loop);
    if (!current_tasks) current_tasks = cp_py_attribute(memory, cp_py_module(memory, &module_key), &current_tasks_key);
    return cp_py_item(memory, current_tasks, &key);
#endif
}

// A loop runs each callback in a context, and the thread counts how often it has changed contexts.
static uint64_t count_switches(cp_memory *memory, uintptr_t state) {
    return FIELD(memory, state, PyThreadState, context_ver);
}

cp_py_loop_state cp_py_loop_of(cp_walk *walk, uintptr_t state) {
    cp_memory *memory = walk->memory;
    uintptr_t context = POINTER(memory, state, PyThreadState, context);
    bool in_context = context && FIELD(memory, context, PyContext, ctx_entered);
    uintptr_t loop = in_context || !walk->own_thread ? running_loop(memory, state) : 0;
    if (!loop) return (cp_py_loop_state){0};
    walk->loop = state;
    cp_py_task task = {0};
    uintptr_t address = in_context ? running_task(memory, state, loop) : 0;
    if (address) cp_py_task_read(memory, address, &task);
    // The loop itself may have been started in a context.
    bool idle = !address && walk->polls, unknown = !address && !walk->own_thread && !walk->registers->pc;
    if (in_context && !idle && !unknown) walk->turn = count_switches(memory, state);
    return (cp_py_loop_state){address, cp_py_coroutine_frame(memory, task.coroutine), idle};
}

// False for the names that asyncio makes up, which would keep equal stacks apart.
static bool has_own_name(cp_memory *memory, const cp_py_task *task) {
    char start[sizeof "Task-"];
    uint32_t size;
    if (!cp_py_text(memory, task->name, start, sizeof start, &size)) return false;
    return size < sizeof start || memcmp(start, "Task-", sizeof start - 1) != 0 || !Py_ISDIGIT(start[sizeof start - 1]);
}

void cp_py_add_ancestry(cp_walk *walk, uintptr_t address, uintptr_t anchor) {
    cp_py_task task;
    uintptr_t seen[MAX_ANCESTORS];
    for (size_t count = 0; count < MAX_ANCESTORS && cp_py_task_read(walk->memory, address, &task); count++) {
        for (size_t i = 0; i < count; i++)
            if (seen[i] == address) return; // a deadlock
        seen[count] = address;
        if (count && !cp_py_add_awaits(walk, task.coroutine, anchor)) return;
        if (has_own_name(walk->memory, &task)) cp_walk_add(walk, cp_py_task_name(task.name, anchor));
        address = cp_py_task_parent(walk->memory, address);
    }
}

#ifdef TASKS_IN_STATE
// A task's id is its link in a thread's list. The newest come first, for theirs are the links that change.
static cp_task_listing read_list(cp_memory *memory, uintptr_t head, cp_task_ids *ids) {
    uintptr_t after = head;
    for (uintptr_t link; (link = POINTER(memory, after, struct llist_node, prev)) != head; after = link)
        if (ids->count > MAX_TASKS || POINTER(memory, link, struct llist_node, next) != after || !CP_PUSH(ids, link))
            return CP_TASKS_SOME;
    return CP_TASKS_ALL;
}

// A task is listed by the thread that made it, which need not be its loop's.
static cp_task_listing read_ids(cp_memory *memory, uintptr_t loop_state, cp_task_ids *ids) {
    cp_task_listing listing = read_list(memory, loop_state + TASKS_IN_STATE, ids);
    for (cp_py_states each = cp_py_states_of(true); cp_py_next_state(memory, &each);)
        if (each.state != loop_state && read_list(memory, each.state + TASKS_IN_STATE, ids) != CP_TASKS_ALL)
            listing = CP_TASKS_SOME;
    if (orphans && read_list(memory, orphans, ids) != CP_TASKS_ALL) listing = CP_TASKS_SOME;
    return listing;
}

static uintptr_t task_with_id(cp_memory *memory, uintptr_t id) { return cp_py_task_around(memory, id); }
#else
// A task's id is its weak reference in the set of all tasks.
static cp_task_listing read_ids(cp_memory *memory, uintptr_t state, cp_task_ids *ids) {
    (void)state;
    uintptr_t weak_set = cp_py_attribute(memory, cp_py_module(memory, &module_key), &all_tasks_key);
    uintptr_t address = cp_py_attribute(memory, weak_set, &data_key);
    PySetObject set;
    if (!address || cp_py_type(memory, address) != (uintptr_t)&PySet_Type ||
        !cp_read(memory, address, &set, sizeof set))
        return CP_TASKS_SOME;
    setentry entries[CP_MEMORY_PAGE / sizeof(setentry)];
    size_t slots = CP_MIN((size_t)set.mask + 1, 4 * (size_t)MAX_TASKS);
    for (size_t at = 0; at < slots; at += CP_COUNT(entries)) {
        size_t count = CP_MIN(slots - at, CP_COUNT(entries));
        if (!cp_read(memory, (uintptr_t)(set.table + at), entries, count * sizeof *entries)) return CP_TASKS_SOME;
        for (const setentry *entry = entries; entry < entries + count; entry++)
            if (entry->key && entry->hash != -1 && !CP_PUSH(ids, (uintptr_t)entry->key)) return CP_TASKS_SOME;
    }
    cp_memory_begin_pass(memory);
    return POINTER(memory, address, PySetObject, table) == (uintptr_t)set.table ? CP_TASKS_ALL : CP_TASKS_SOME;
}

static uintptr_t task_with_id(cp_memory *memory, uintptr_t id) {
    return POINTER(memory, id, PyWeakReference, wr_object);
}
#endif

static uint64_t loop_version(cp_memory *memory, uintptr_t state) {
    bool running = RUNTIME(interpreters.main) && !is_finalizing() &&
                   FIELD(memory, state, PyThreadState, interp) == RUNTIME(interpreters.main) &&
                   running_loop(memory, state);
    return running ? count_switches(memory, state) + 1 : 0;
}

// Whether this is one of the coroutines in which asyncio has a task wait for its children.
static bool joins_tasks(cp_memory *memory, uintptr_t address) {
    static const char *const names[] = {"_wait", "wait_for", "TaskGroup.__aexit__", "TaskGroup._aexit"};
    char name[24], file[CP_MAX_FILE_NAME];
    uint32_t size;
    PyCodeObject code;
    if (!cp_read(memory, address, &code, sizeof code) ||
        !cp_py_text(memory, cp_py_qualified_name(memory, &code), name, sizeof name, &size))
        return false;
    for (size_t i = 0; i < CP_COUNT(names); i++)
        if (cp_text_equal((cp_text){name, size}, cp_text_of(names[i])))
            return cp_py_text(memory, (uintptr_t)code.co_filename, file, sizeof file, &size) &&
                   memmem(file, size, "/asyncio/task", strlen("/asyncio/task"));
    return false;
}

static void name_task(cp_walk *walk, const cp_py_task *task) {
    char name[CP_MAX_FUNCTION_NAME];
    uint32_t size;
    bool own = has_own_name(walk->memory, task);
    uintptr_t text = own ? task->name : POINTER(walk->memory, task->coroutine, PyGenObject, gi_qualname);
    if (cp_py_text(walk->memory, text, name, sizeof name, &size)) cp_walk_name_thread(walk, (cp_text){name, size});
}

// A task that only waits for its children has no time of its own: it stands above them in theirs.
static bool walk_task(cp_walk *walk, uintptr_t id) {
    cp_memory *memory = walk->memory;
    uintptr_t address = task_with_id(memory, id);
    cp_py_task task;
    pid_t process; // which loop_version has checked for this scan
    if (!cp_py_task_read(memory, address, &task) || task.loop != noted_loop(memory, walk->loop, &process)) return false;
    walk->turn = !task.waiter && cp_py_coroutine_frame(memory, task.coroutine) && !is_finished(memory, task.coroutine);
    if (task.waiter && cp_py_stands_for_children(memory, task.waiter, address)) return false;
    uintptr_t innermost = cp_py_add_awaits(walk, task.coroutine, 0);
    if (!innermost || (task.waiter && joins_tasks(memory, innermost))) return false;
    cp_py_add_ancestry(walk, address, 0);
    walk->page = cp_py_page_in(memory, task.context);
    name_task(walk, &task);
    return true;
}

const cp_task_source cp_py_tasks = {"asyncio", loop_version, read_ids, walk_task};
