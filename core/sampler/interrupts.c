#include "sampler/interrupts.h"

#include "base/values.h"
#include "buffer/writer.h"
#include "platform/pages.h"
#include "sampler/unwind.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

enum { MAX_WATCHES = 4096 };

static cp_queued *slots;
static size_t slot_count;
static cp_pool slot_pool;
static cp_queued *_Atomic newest;
static _Atomic uint64_t dropped;
static cp_waker *_Atomic wake_recorder; // NULL while closed
static atomic_bool native_wanted;

atomic_uint cp_recordings;

static cp_watch *watches;
static cp_pool watch_pool;
static atomic_uint handlers_running;

bool cp_queue_open(cp_waker *wake) {
    if (!slots) {
        cpu_set_t cpus;
        size_t cpu_count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 64;
        slot_count = 64 * CP_MIN((cpu_count + 1) / 2, 16);
        slots = cp_reserve_memory(slot_count * sizeof *slots);
    }
    if (!watches) watches = cp_reserve_memory(MAX_WATCHES * sizeof *watches);
    if (slots && watches) wake_recorder = wake;
    cp_recordings++;
    return slots && watches;
}

void cp_queue_close(void) {
    wake_recorder = NULL;
    // So that no handler still has a watch when the next recording gives it out. A thread may be held by a debugger.
    for (uint64_t deadline = cp_now() + CP_SECOND; handlers_running && cp_now() < deadline;) sched_yield();
}

void cp_queue_forget(void) {
    wake_recorder = NULL;
    newest = NULL;
    dropped = 0;
    handlers_running = 0;
    memset(&slot_pool, 0, sizeof slot_pool);
    memset(&watch_pool, 0, sizeof watch_pool);
    cp_walks_forget();
}

void cp_queue_want_native(bool native) { native_wanted = native; }

cp_queued *cp_queue_take(void) {
    cp_queued *oldest = NULL;
    for (cp_queued *queued = atomic_exchange(&newest, NULL), *older; queued; queued = older) {
        older = queued->next;
        queued->next = oldest;
        oldest = queued;
    }
    return oldest;
}

void cp_queue_release(cp_queued *queued) { cp_pool_release(&slot_pool, (size_t)(queued - slots)); }
uint64_t cp_queue_take_dropped(void) { return atomic_exchange(&dropped, 0); }

cp_watch *cp_watch_begin(int64_t tid) {
    size_t token;
    if (!cp_pool_claim(&watch_pool, MAX_WATCHES, &token)) return NULL;
    cp_watch *watch = &watches[token];
    memset(&watch->token, 0, sizeof *watch - offsetof(cp_watch, token));
    watch->token = (uint32_t)token;
    watch->fine_as_well = false;
    watch->alarm = CP_NO_ALARM;
    watch->alarm_delay = 0;
    watch->owner = tid;
    return watch;
}

void cp_watch_end(cp_watch *watch) {
    watch->owner = 0;
    cp_alarm_destroy(watch->alarm);
    cp_pool_release(&watch_pool, watch->token);
}

cp_tick_counts cp_watch_take_ticks(cp_watch *watch) {
    cp_tick_counts all = cp_tick_counts_of(watch->owner);
    uint64_t user = atomic_exchange(&watch->user_ticks, all.user),
             kernel = atomic_exchange(&watch->kernel_ticks, all.kernel);
    return (cp_tick_counts){all.user - CP_MIN(user, all.user), all.kernel - CP_MIN(kernel, all.kernel)};
}

static cp_queued *claim(size_t first_slots) {
    cp_waker *wake = wake_recorder;
    size_t slot;
    if (!wake || !cp_pool_claim(&slot_pool, slot_count, &slot)) return NULL;
    if (slot == first_slots / 2) wake();
    if (slot < first_slots) return &slots[slot];
    cp_pool_release(&slot_pool, slot);
    return NULL;
}

static void capture_and_queue(cp_queued *queued, cp_watch *watch, const cp_registers *registers) {
    cp_capture *capture = &queued->capture;
    queued->tid = watch->data.tid;
    cp_memory_begin_pass(&watch->memory);
    capture->native.result = CP_UNWIND_OFF;
    if (native_wanted && queued->time)
        cp_unwind_own_stack(capture, &watch->data, &watch->memory, registers, queued->cause == CP_CAUSE_MARKER);
    else
        cp_thread_data_covers(&watch->data, registers->values[CP_REGISTER_SP]);
    cp_capture_scripts((cp_walk){.memory = &watch->memory,
                                 .thread = &watch->data,
                                 .registers = registers,
                                 .own_thread = true,
                                 .page = cp_current_page(),
                                 .capture = capture},
                       watch->notes);
    for (queued->next = newest; !atomic_compare_exchange_weak(&newest, &queued->next, queued);) continue;
}

// A very deep stack can take longer to read than an interval, which would leave its thread no time of its own.
static void rest_if_costly(cp_watch *watch, uint64_t time, uint64_t cpu) {
    const uint64_t costly = 500 * CP_MICROSECOND, times_as_long = 4;
    uint64_t now = cp_now(), after;
    if (now - time > costly && cpu && cp_thread_cpu_time(watch->data.tid, &after) && after - cpu > costly)
        watch->rests_until = now + times_as_long * (after - cpu);
}

static void sample_self(cp_watch *watch, cp_interrupt_kind kind, cp_tick_counts ticks, void *context) {
    cp_cause cause = kind == CP_INTERRUPT_FINE ? CP_CAUSE_PERIOD : CP_CAUSE_TICK;
    if (cause == CP_CAUSE_TICK && watch->fine_as_well) cause = ticks.user ? CP_CAUSE_USER_TICK : CP_CAUSE_KERNEL_TICK;
    uint64_t ticked = watch->dropped_last ? 0 : ticks.user + ticks.kernel;
    uint64_t delay = watch->alarm_delay;
    if (delay) cp_alarm_set(watch->alarm, delay);
    uint64_t time = cp_now(), cpu;
    bool rests = time < watch->rests_until;
    cp_queued *queued = rests ? NULL : claim(slot_count);
    // The periods since a dropped sample were not missed in the kernel.
    if (watch->dropped_last) cause = CP_CAUSE_TICK;
    watch->dropped_last = !queued;
    if (!queued) {
        dropped += !rests;
        return;
    }
    if (!watch->data.handle) cp_thread_data_find(&watch->data, watch->owner);
    queued->cause = cause;
    queued->ticked = ticked;
    queued->time = time;
    if (!cp_thread_cpu_time(watch->data.tid, &cpu)) cpu = 0;
    queued->cpu = cpu;
    cp_registers registers;
    cp_registers_from_context(&registers, context);
    capture_and_queue(queued, watch, &registers);
    rest_if_costly(watch, time, cpu);
}

bool cp_on_interrupt(cp_interrupt_kind kind, uint32_t token, void *context) {
    cp_tick_counts ticks = {0};
    handlers_running++;
    if (wake_recorder && token < MAX_WATCHES && watches[token].owner == cp_thread_id()) {
        if (kind == CP_INTERRUPT_TICK) ticks = cp_watch_take_ticks(&watches[token]);
        sample_self(&watches[token], kind, ticks, context);
    }
    handlers_running--;
    return ticks.kernel && !ticks.user;
}

// Markers can come faster than the recorder resolves stacks. They wait briefly, and leave samples half the queue.
static cp_queued *claim_for_marker(void) {
    for (uint64_t deadline = cp_now() + 20 * CP_MILLISECOND; wake_recorder; usleep(20)) {
        cp_queued *queued = claim(slot_count / 2);
        if (queued) return queued;
        if (cp_now() < deadline) continue;
        dropped++;
        break;
    }
    return NULL;
}

static __attribute__((noinline)) void capture_here(cp_queued *queued, cp_watch *watch) {
    ucontext_t context = {0};
    getcontext(&context);
    cp_registers registers;
    cp_registers_from_context(&registers, &context);
    capture_and_queue(queued, watch, &registers);
}

void cp_capture_marker_stack(uint64_t time) {
    int saved = errno;
    cp_watch *watch = calloc(1, sizeof *watch);
    cp_queued *queued = watch ? claim_for_marker() : NULL;
    if (queued) {
        cp_thread_data_find(&watch->data, cp_thread_id());
        queued->cause = CP_CAUSE_MARKER;
        queued->time = time;
        capture_here(queued, watch);
    }
    free(watch);
    errno = saved;
}
