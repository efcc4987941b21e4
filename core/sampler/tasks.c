// Samples the tasks that wait, from the recorder's thread and while their loop runs on.
//
// A stack that has changed counts only if it reads the same twice. Of many tasks, each scan reads the new ones and a
// share of the others, and takes the rest to be where they were.
#include "sampler/threads.h"

#include "base/values.h"

#include <stdlib.h>

enum { NEW_PER_SCAN = 2048, RECENT_PER_SCAN = 256, PARKED_PER_SCAN = 64, BATCH = 32, MAX_NAMES = 256 };
#define PARKED_AFTER (2 * CP_SECOND)

// The tasks that have one name, stack and page.
typedef struct {
    uint64_t key;
    const cp_thread_info *thread;
    cp_stack stack;
    uint64_t page;
    uint64_t count;
    uint64_t counted_to, owed; // the time up to which `count` has been added to `owed`
} group;

typedef struct {
    uintptr_t id;
    group *group;       // NULL while it is not waiting
    uint64_t since;     // the scan before the one that first listed it, and then when it last changed
    uint64_t idle_from; // if it was restless when last read, the time of that reading
    uint64_t listed;    // the last scan to list it
    uint64_t key;       // what it read as the first time, in this scan
    bool read;
    bool restless; // it was running, or about to
} task;

typedef CP_ARRAY(task *) task_list;

static const cp_thread_info *thread_named(cp_sampler *sampler, cp_text name) {
    cp_map *threads = &sampler->tasks.threads;
    if (threads->count >= MAX_NAMES && !cp_map_get(threads, cp_hash(0, name.data, name.size)))
        name = cp_text_of("[other tasks]");
    uint64_t key = cp_hash(0, name.data, name.size);
    cp_thread_info *thread = cp_map_pointer(threads, key);
    if (thread || !(thread = malloc(sizeof *thread))) return thread;
    *thread = (cp_thread_info){++sampler->threads_seen, .flags = CP_THREAD_TASK, .start = sampler->last_pass};
    memcpy(thread->name, name.data, name.size);
    if (cp_map_put(threads, key, (uintptr_t)thread)) return thread;
    free(thread);
    return NULL;
}

static void count_up_to(group *tasks, uint64_t time) {
    if (time <= tasks->counted_to) return;
    tasks->owed += tasks->count * (time - tasks->counted_to);
    tasks->counted_to = time;
}

static void bill(cp_sampler *sampler, group *tasks) {
    uint64_t wall = tasks->owed - tasks->owed % CP_MICROSECOND;
    tasks->owed -= wall;
    if (wall)
        sampler->sink.sample(sampler->sink.context,
                             &(cp_sample){tasks->thread, sampler->last_pass, wall, .page = tasks->page,
                                          .state = CP_STATE_WAITING, .stack = &tasks->stack, .settles = true});
}

// The change is taken to have come at `time`.
static void move(cp_sampler *sampler, task *one, group *to, uint64_t time) {
    group *from = one->group;
    if (to == from) return;
    one->group = to;
    if (to) {
        count_up_to(to, time);
        to->owed += to->counted_to - time;
        to->count++;
    }
    if (!from) return;
    count_up_to(from, time);
    if (--from->count) return;
    bill(sampler, from);
    cp_map_remove(&sampler->tasks.groups, from->key);
    free(from->stack.items);
    free(from);
}

// Leaves the task's stack in the sampler's capture, and returns the key of its group, or 0.
static uint64_t read_task(cp_sampler *sampler, const cp_event_loop *loop, const task *one) {
    cp_capture *capture = sampler->capture;
    cp_capture_task((cp_walk){.memory = &sampler->memory, .loop = loop->handle, .capture = capture}, loop->language,
                    one->id);
    const cp_script_stack *stack = &capture->scripts[loop->language];
    cp_frames_learn(&sampler->frames, capture);
    if (!capture->whole) return 0;
    uint64_t key = cp_hash(capture->page, capture->thread_name, capture->thread_name_size);
    for (size_t i = 0; i < stack->count; i++) key = cp_mix(key, stack->frames[i].key);
    return key;
}

static group *group_of_capture(cp_sampler *sampler, uint64_t key, uint64_t time) {
    cp_capture *capture = sampler->capture;
    group *found = cp_map_pointer(&sampler->tasks.groups, key);
    if (found || !(found = malloc(sizeof *found))) return found;
    *found = (group){key, thread_named(sampler, (cp_text){capture->thread_name, capture->thread_name_size}),
                     .page = capture->page, .counted_to = time};
    if (found->thread && cp_stack_resolve(&found->stack, &sampler->frames, capture) &&
        cp_map_put(&sampler->tasks.groups, key, (uintptr_t)found))
        return found;
    free(found->stack.items);
    free(found);
    return NULL;
}

static void read_batch(cp_sampler *sampler, const cp_event_loop *loop, task **tasks, size_t count) {
    cp_memory_begin_pass(&sampler->memory);
    for (size_t i = 0; i < count; i++) {
        tasks[i]->key = read_task(sampler, loop, tasks[i]);
        tasks[i]->restless = sampler->capture->turn;
    }
    cp_memory_begin_pass(&sampler->memory);
    for (size_t i = 0; i < count; i++) {
        task *one = tasks[i];
        uint64_t ran = one->idle_from;
        one->idle_from = one->restless ? sampler->last_pass : 0;
        if (one->read && one->key == (one->group ? one->group->key : 0)) continue;
        uint64_t time = !one->read ? one->since : ran && !one->group ? ran : loop->last_scan;
        bool steady = one->key && read_task(sampler, loop, one) == one->key;
        move(sampler, one, steady ? group_of_capture(sampler, one->key, time) : NULL, time);
        one->restless |= one->key && !steady;
        one->since = sampler->last_pass;
        one->read = true;
    }
}

static void drop_unlisted(cp_sampler *sampler, cp_event_loop *loop, uint64_t scan) {
    task_list gone = {0};
    for (size_t i = 0; i < loop->tasks.capacity; i++) {
        task *one = (task *)(uintptr_t)loop->tasks.entries[i].value;
        if (one && one->listed != scan && !CP_PUSH(&gone, one)) break;
    }
    for (size_t i = 0; i < gone.count; i++) {
        move(sampler, gone.items[i], NULL, loop->last_scan);
        cp_map_remove(&loop->tasks, gone.items[i]->id);
        free(gone.items[i]);
    }
    free(gone.items);
}

static task *task_with_id(cp_event_loop *loop, uintptr_t id) {
    task *one = cp_map_pointer(&loop->tasks, id);
    if (one || !(one = malloc(sizeof *one))) return one;
    *one = (task){id, .since = loop->last_scan};
    if (cp_map_put(&loop->tasks, id, (uintptr_t)one)) return one;
    free(one);
    return NULL;
}

// Neighbours in memory come together, for they share pages.
static int compare_ids(const void *a, const void *b) {
    uintptr_t left = (*(task *const *)a)->id, right = (*(task *const *)b)->id;
    return (left > right) - (left < right);
}

static void scan_listed(cp_sampler *sampler, cp_event_loop *loop, bool all_listed) {
    const cp_task_ids *ids = &sampler->tasks.listed;
    size_t recent_stride = loop->recent_count / RECENT_PER_SCAN + 1,
           parked_stride = loop->parked_count / PARKED_PER_SCAN + 1;
    size_t recent = 0, parked = 0, unread = 0, restless = 0, seen = 0;
    task_list due = {0};
    for (size_t i = 0; i < ids->count; i++) {
        task *one = task_with_id(loop, ids->items[i]);
        if (!one || one->listed == loop->scans) continue;
        one->listed = loop->scans;
        seen++;
        bool is_parked = one->read && one->since + PARKED_AFTER < sampler->last_pass;
        ++*(is_parked ? &parked : &recent);
        uint64_t place = cp_mix(0, one->id / CP_MEMORY_PAGE) + loop->scans;
        bool is_due = one->read ? place % (is_parked ? parked_stride : recent_stride) == 0 : unread++ < NEW_PER_SCAN;
        is_due |= one->restless && restless++ < NEW_PER_SCAN;
        if (is_due && !CP_PUSH(&due, one)) break;
    }
    loop->recent_count = recent, loop->parked_count = parked,
    loop->unread_count = unread - CP_MIN(unread, NEW_PER_SCAN);
    loop->restless_count = restless;
    if (due.count) qsort(due.items, due.count, sizeof *due.items, compare_ids);
    for (size_t i = 0; i < due.count; i += BATCH)
        read_batch(sampler, loop, due.items + i, CP_MIN(due.count - i, BATCH));
    free(due.items);
    if (all_listed && seen < loop->tasks.count) drop_unlisted(sampler, loop, loop->scans);
    if (parked_stride > 4 || recent_stride > 4)
        cp_sampler_problem(sampler, true,
                           "there are so many tasks that they are read in turn, so the short waits of "
                           "those that mostly stay in one place may be missed");
}

bool cp_tasks_scan(cp_sampler *sampler, cp_event_loop *loop) {
    const cp_task_source *source = cp_language_at(loop->language)->tasks;
    cp_memory_begin_pass(&sampler->memory);
    uint64_t version = source->version(&sampler->memory, loop->handle);
    if (!version) return false;
    if (version != loop->version || loop->unread_count) loop->version = version, loop->scans_at_version = 0;
    // Once every task has been read since the loop last ran a callback, nothing more can be learned.
    if (loop->scans_at_version++ <= loop->tasks.count / PARKED_PER_SCAN + 1) {
        loop->scans++;
        sampler->tasks.listed.count = 0;
        scan_listed(sampler, loop,
                    source->list(&sampler->memory, loop->handle, &sampler->tasks.listed) == CP_TASKS_ALL);
    }
    loop->last_scan = sampler->last_pass;
    return true;
}

void cp_tasks_bill(cp_sampler *sampler) {
    const cp_map *groups = &sampler->tasks.groups;
    for (size_t i = 0; i < groups->capacity; i++) {
        group *tasks = (group *)(uintptr_t)groups->entries[i].value;
        if (!tasks) continue;
        count_up_to(tasks, sampler->last_pass);
        bill(sampler, tasks);
    }
}

void cp_tasks_forget(cp_sampler *sampler, cp_event_loop *loop) {
    drop_unlisted(sampler, loop, UINT64_MAX);
    cp_map_free_with_values(&loop->tasks);
    loop->version = loop->recent_count = loop->parked_count = loop->unread_count = 0;
}
