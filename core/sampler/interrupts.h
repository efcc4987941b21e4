// Captures that threads take of themselves, and the queue that brings them to the recorder.
#pragma once
#include "buffer/writer.h"
#include "platform/alarm.h"
#include "platform/trigger.h"
#include "sampler/capture.h"
#include "sampler/ledger.h"

typedef struct cp_queued {
    struct cp_queued *next;
    cp_cause cause;
    int64_t tid;
    uint64_t time, cpu;
    uint64_t ticked; // for a tick, the time of those since the last; 0 if not known
    cp_capture capture;
} cp_queued;

// What a thread's signal handler works with. Watches are never freed, so a late signal finds harmless memory.
typedef struct {
    _Atomic int64_t owner;    // its thread's id; 0 when unused
    atomic_bool fine_as_well; // as ticks
    atomic_int alarm;
    _Atomic uint64_t alarm_delay; // by which each sample puts the alarm off, unless it is 0
    _Atomic uint64_t user_ticks, kernel_ticks;
    uint32_t token;
    bool dropped_last;
    uint64_t rests_until;
    cp_thread_data data;
    uintptr_t notes[CP_MAX_LANGUAGES][CP_WALK_NOTES];
    cp_memory memory;
} cp_watch;

// Wakes the recorder from any thread or signal handler.
typedef void cp_waker(void);

bool cp_queue_open(cp_waker *wake);
void cp_queue_close(void);
void cp_queue_forget(void); // in a forked child
void cp_queue_want_native(bool native);
// The captures so far, oldest first. Release each.
cp_queued *cp_queue_take(void);
void cp_queue_release(cp_queued *queued);
// How many captures found the queue full, since the last call.
uint64_t cp_queue_take_dropped(void);

cp_watch *cp_watch_begin(int64_t tid);
void cp_watch_end(cp_watch *watch);
// Its thread's ticks since the last call.
cp_tick_counts cp_watch_take_ticks(cp_watch *watch);
cp_interrupt_handler cp_on_interrupt;

// Captures the calling thread's stack for its marker at `time`.
void cp_capture_marker_stack(uint64_t time);

extern atomic_uint cp_recordings;

// A thread's name in its language comes with its stack, so its first marker takes one: it may never be sampled.
static inline void cp_introduce_thread(cp_thread_writer *writer) {
    unsigned recording = atomic_load_explicit(&cp_recordings, memory_order_relaxed);
    if (!writer || writer->introduced_to == recording) return;
    writer->introduced_to = recording;
    if (cp_language_at(0)) cp_capture_marker_stack(0);
}
