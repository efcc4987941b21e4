// Keeps track of the threads that run event loops, marks the callbacks that hold one up, and paces the scans of tasks.
#include "sampler/threads.h"

#include "base/values.h"
#include "format/marker_writing.h"

#include <stdlib.h>

#define BLOCKED_AFTER (50 * CP_MILLISECOND)
#define LONGEST_REST_IN_CREDIT (100 * CP_MILLISECOND)
#define MOST_CREDIT (500 * (int64_t)CP_MILLISECOND)
enum { MANY_TASKS = 1000 };
enum { INTERVALS_PER_SCAN = 5, SHARE_OF_TIME = 80 }; // scans take no more than one part in this many

static void write_marker(cp_sampler *sampler, cp_event_loop *loop, unsigned flags) {
    cp_turn *turn = &loop->turn;
    const cp_thread *thread = cp_map_pointer(&sampler->by_tid, (uint64_t)loop->tid);
    if (!thread) return;
    cp_text name = cp_text_of("blocked event loop"), category = cp_text_of(cp_language_at(loop->language)->tasks->name);
    uint8_t entry[CP_MARKER_MAX_SIZE];
    cp_marker_write(entry, CP_MARKER_SPAN,
                    &(cprof_marker){name.data, .name_size = name.size, .category = category.data,
                                    .category_size = category.size, .page = turn->page});
    if (!turn->marker) turn->marker = ++sampler->tasks.markers; // far below the ids of the program's spans
    cp_marker_head *head = (cp_marker_head *)entry;
    head->flags |= flags, head->start = turn->start, head->end = turn->end, head->id = turn->marker;
    sampler->sink.marker(sampler->sink.context, &thread->info, entry);
    if (turn->leader.count)
        sampler->sink.marker_stack(sampler->sink.context, &thread->info, turn->start, &turn->leader);
}

static void copy_stack(cp_stack *to, const cp_stack *from) {
    to->count = CP_RESERVE(to, from->count + 1) ? from->count : 0;
    if (to->count) memcpy(to->items, from->items, to->count * sizeof *to->items);
}

// Boyer and Moore's majority vote, by time.
static void vote(cp_turn *turn, uint64_t time) {
    const cp_stack *last = &turn->last, *leader = &turn->leader;
    if (!last->count) return;
    if (last->count == leader->count && memcmp(last->items, leader->items, last->count * sizeof *last->items) == 0) {
        turn->lead += time;
    } else if (time < turn->lead) {
        turn->lead -= time;
    } else {
        turn->lead = time - turn->lead;
        copy_stack(&turn->leader, last);
    }
}

// A callback that never returns must show too, so its marker opens as soon as it is due.
static void extend_turn(cp_sampler *sampler, cp_event_loop *loop, uint64_t time) {
    cp_turn *turn = &loop->turn;
    if (time <= turn->end) return;
    vote(turn, time - turn->end);
    turn->end = time;
    if (!turn->marker && turn->end - turn->start > BLOCKED_AFTER) write_marker(sampler, loop, CP_MARKER_OPEN);
}

static void drop_stacks(cp_turn *turn) { turn->last.count = turn->leader.count = turn->lead = 0; }

static void end_turn(cp_sampler *sampler, cp_event_loop *loop) {
    if (loop->turn.marker) write_marker(sampler, loop, 0);
    loop->turn = (cp_turn){.last = loop->turn.last, .leader = loop->turn.leader};
    drop_stacks(&loop->turn);
}

static cp_event_loop *loop_of(cp_tasks *tasks, int64_t tid) {
    for (size_t i = 0; i < tasks->loops.count; i++)
        if (tasks->loops.items[i].tid == tid) return &tasks->loops.items[i];
    return NULL;
}

void cp_loops_sight(cp_sampler *sampler, int64_t tid, const cp_capture *capture, const cp_stack *stack, uint64_t time,
                    bool waiting) {
    cp_tasks *tasks = &sampler->tasks;
    cp_event_loop *loop = loop_of(tasks, tid);
    if (!loop && capture->loop &&
        CP_PUSH(&tasks->loops, (cp_event_loop){tid, .language = capture->loop_language, .last_scan = time}))
        loop = &tasks->loops.items[tasks->loops.count - 1];
    if (!loop || time < loop->turn.end) return;
    if (capture->loop) loop->handle = capture->loop;
    if (capture->turn != loop->turn.id) {
        end_turn(sampler, loop);
        loop->turn.id = capture->turn;
        loop->turn.start = loop->turn.end = time;
    }
    if (!loop->turn.id) return;
    extend_turn(sampler, loop, time);
    copy_stack(&loop->turn.last, stack);
    loop->turn.waiting = waiting;
    if (capture->page) loop->turn.page = capture->page; // a step may go on a little after its page ends
}

static void remove_loop(cp_sampler *sampler, cp_event_loop *loop) {
    end_turn(sampler, loop);
    cp_tasks_forget(sampler, loop);
    free(loop->turn.last.items);
    free(loop->turn.leader.items);
    *loop = sampler->tasks.loops.items[--sampler->tasks.loops.count];
}

static uint64_t own_effort(const cp_sampler *sampler) {
    uint64_t cpu;
    return cp_thread_cpu_time(sampler->own_tid, &cpu) ? cpu : cp_now();
}

static void scan(cp_sampler *sampler) {
    cp_tasks *tasks = &sampler->tasks;
    uint64_t before = own_effort(sampler);
    bool behind = false;
    for (size_t i = tasks->loops.count; i--;) {
        cp_event_loop *loop = &tasks->loops.items[i];
        if (cp_tasks_scan(sampler, loop))
            behind |= loop->unread_count || loop->restless_count > MANY_TASKS;
        else
            remove_loop(sampler, loop);
    }
    // Time saved up pays for a burst of new tasks. Once it is spent, each scan has to earn its own.
    int64_t cost = (int64_t)(own_effort(sampler) - before),
            earned = (int64_t)((sampler->last_pass - tasks->last_scan) / SHARE_OF_TIME);
    tasks->credit = CP_MIN(tasks->credit + earned, MOST_CREDIT) - cost;
    uint64_t rest = (uint64_t)cost * (tasks->credit <= 0 ? SHARE_OF_TIME : behind ? 2 : SHARE_OF_TIME / 2);
    // The last scan of a burst says little of what the next will cost.
    if (tasks->credit > 0) rest = CP_MIN(rest, CP_MAX(LONGEST_REST_IN_CREDIT, 2 * (uint64_t)cost));
    if (rest > CP_SECOND / 2)
        cp_sampler_problem(sampler, true,
                           "there are so many tasks that at times they are read less than twice a second, so the "
                           "length of a single wait is rough");
    tasks->last_scan = sampler->last_pass;
    tasks->next_scan = sampler->last_pass + CP_MAX(rest, INTERVALS_PER_SCAN * sampler->interval);
}

static void extend_blocked_turns(cp_sampler *sampler) {
    cp_tasks *tasks = &sampler->tasks;
    for (cp_event_loop *loop = tasks->loops.items; loop < tasks->loops.items + tasks->loops.count; loop++) {
        const cp_thread *thread = cp_map_pointer(&sampler->by_tid, (uint64_t)loop->tid);
        if (loop->turn.id && loop->turn.waiting && thread && thread->waiting)
            extend_turn(sampler, loop, sampler->last_pass);
    }
}

void cp_loops_stood_still(cp_sampler *sampler) {
    if (!sampler->tasks.loops.count) return;
    extend_blocked_turns(sampler);
    for (size_t i = 0; i < sampler->tasks.loops.count; i++)
        sampler->tasks.loops.items[i].last_scan = sampler->last_pass;
}

void cp_loops_pass(cp_sampler *sampler) {
    cp_tasks *tasks = &sampler->tasks;
    if (!tasks->loops.count) return;
    extend_blocked_turns(sampler);
    if (sampler->last_pass < tasks->next_scan) return;
    scan(sampler);
    if (sampler->last_pass < tasks->next_billing) return;
    cp_tasks_bill(sampler);
    tasks->next_billing = sampler->last_pass + CP_MAX(50 * sampler->interval, tasks->groups.count * CP_MILLISECOND);
}

void cp_loops_settle(cp_sampler *sampler) {
    if (sampler->tasks.loops.count) scan(sampler);
    cp_tasks_bill(sampler);
}

void cp_loops_drop_stacks(cp_sampler *sampler) {
    cp_tasks_bill(sampler);
    for (size_t i = 0; i < sampler->tasks.loops.count; i++) {
        cp_event_loop *loop = &sampler->tasks.loops.items[i];
        cp_tasks_forget(sampler, loop);
        loop->last_scan = sampler->last_pass;
        drop_stacks(&loop->turn);
    }
}

void cp_loops_stop(cp_sampler *sampler) {
    cp_tasks *tasks = &sampler->tasks;
    while (tasks->loops.count) remove_loop(sampler, tasks->loops.items);
    free(tasks->loops.items);
    free(tasks->listed.items);
    cp_map_free(&tasks->groups);
    cp_map_free_with_values(&tasks->threads);
    *tasks = (cp_tasks){.markers = tasks->markers};
}
