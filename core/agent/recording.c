#include "agent/recording.h"

#include "base/error.h"
#include "base/values.h"
#include "marker/categories.h"
#include "marker/marker.h"

#define FOR_EACH_TAP(recording, tap)                                                                                   \
    for (cp_tap **at_ = (recording)->taps, *(tap); at_ < (recording)->taps + (recording)->tap_count && ((tap) = *at_); \
         at_++)

static void on_sample(void *recording, const cp_sample *sample) {
    FOR_EACH_TAP((cp_recording *)recording, tap) cp_tap_sample(tap, sample);
}

static void on_thread_changed(void *recording, const cp_thread_info *thread) {
    FOR_EACH_TAP((cp_recording *)recording, tap) cp_tap_thread_changed(tap, thread);
}

static void on_marker(void *recording, const cp_thread_info *thread, uint8_t *entry) {
    const cp_marker_head *head = (const cp_marker_head *)entry;
    FOR_EACH_TAP((cp_recording *)recording, tap) {
        if (head->flags & CP_MARKER_OPEN)
            cp_tap_open_span(tap, thread, entry);
        else
            cp_tap_markers(tap, thread, (cp_text){(const char *)entry, head->size}, 0);
    }
}

static void on_marker_stack(void *recording, const cp_thread_info *thread, uint64_t time, const cp_stack *stack) {
    FOR_EACH_TAP((cp_recording *)recording, tap) cp_tap_marker_stack(tap, thread, time, stack);
}

static void on_calls(void *recording, const cp_traced_calls *calls) {
    FOR_EACH_TAP((cp_recording *)recording, tap) cp_tap_calls(tap, calls);
}

static void on_frames_ending(void *pointer) {
    cp_recording *recording = pointer;
    recording->tracing.frame_epoch++;
    FOR_EACH_TAP(recording, tap) cp_tap_end_chunk(tap);
}

static void on_dropped(void *recording, uint64_t samples) {
    FOR_EACH_TAP((cp_recording *)recording, tap) if (cp_tap_samples(tap)) tap->lost[CP_LOSS_SAMPLES_DROPPED] += samples;
}

static void on_problem(void *recording, const char *text, bool only_a_note) {
    cp_recording_problem(recording, text, only_a_note);
}

void cp_recording_problem(cp_recording *recording, const char *text, bool only_a_note) {
    enum { MOST_PROBLEMS = 100 };
    uint64_t hash = cp_hash(0, text, strlen(text));
    if (cp_map_get(&recording->problems, hash) || recording->problems.count >= MOST_PROBLEMS) return;
    cp_map_put(&recording->problems, hash, true);
    FOR_EACH_TAP(recording, tap) cp_tap_problem(tap, text, only_a_note);
}

static void on_entries(void *pointer, const cp_writer_chunk *chunk, cp_text entries) {
    cp_recording *recording = pointer;
    const cp_thread_info *thread = cp_sampler_thread(recording->sampler, chunk->tid, chunk->thread_name);
    FOR_EACH_TAP(recording, tap) cp_tap_markers(tap, thread, entries, cp_writers_position());
}

static bool open_span_is_new(void *recording, uint64_t id) {
    FOR_EACH_TAP((cp_recording *)recording, tap) if (cp_tap_lacks_open_span(tap, id)) return true;
    return false;
}

static void on_open_span(void *pointer, int64_t tid, uint8_t *entry) {
    cp_recording *recording = pointer;
    const cp_thread_info *thread = cp_sampler_thread(recording->sampler, tid, "");
    FOR_EACH_TAP(recording, tap) cp_tap_open_span(tap, thread, entry);
}

// Markers wait in their threads' chunks while every controller is behind. There they also survive a crash.
static bool any_controller_keeps_up(const cp_recording *recording) {
    FOR_EACH_TAP((cp_recording *)recording, tap) if (cp_channel_backlog(tap->encoder.channel) < 1 << 20) return true;
    return false;
}

// By the controller that is furthest ahead, so that one that has stopped reading costs the others nothing.
static uint64_t sent_position(cp_recording *recording) {
    uint64_t furthest = 0;
    bool wanted = false;
    FOR_EACH_TAP(recording, tap) {
        uint64_t position = cp_tap_sent_position(tap);
        if (cp_tap_marks(tap)) wanted = true, furthest = CP_MAX(furthest, position);
    }
    return wanted ? furthest : cp_writers_position();
}

static void pump(cp_recording *recording, bool fence) {
    uint64_t now = recording->last_pump = cp_now();
    cp_writers_note_sent(sent_position(recording));
    if (fence || !recording->behind)
        cp_open_spans_visit(cp_sampler_memory(recording->sampler),
                            &(cp_open_span_visitor){open_span_is_new, on_open_span, recording});
    if (fence || any_controller_keeps_up(recording))
        recording->behind = !cp_writers_drain(fence ? SIZE_MAX : 512 << 10, on_entries, recording);
    cp_trace_collect(&recording->tracing, recording->sampler, fence, on_calls, recording);
    uint64_t dropped = cp_writers_take_dropped();
    bool new_chunk = false;
    FOR_EACH_TAP(recording, tap) {
        tap->encoder.position = cp_writers_position();
        if (cp_tap_traces(tap)) tap->lost_calls += recording->tracing.lost;
        if (cp_tap_marks(tap)) tap->lost[CP_LOSS_MARKERS_DROPPED] += dropped;
        new_chunk |= tap->encoder.chunk_start > recording->last_waits_billed;
    }
    recording->tracing.lost = 0;
    // So that a chunk shows the threads that stay parked throughout.
    if (new_chunk && now > recording->last_waits_billed + 100 * CP_MILLISECOND) {
        cp_sampler_bill_waits(recording->sampler);
        recording->last_waits_billed = cp_now();
    }
    FOR_EACH_TAP(recording, tap) cp_tap_pump(tap, now, cp_sampler_own_cpu(recording->sampler), fence);
}

void cp_recording_fence(cp_recording *recording) {
    if (!recording->sampler) return;
    cp_sampler_settle(recording->sampler);
    recording->last_waits_billed = cp_now();
    pump(recording, true);
}

static bool pump_is_due(const cp_recording *recording, uint64_t now) {
    // A process that dies loses what it has not sent, so a young one, with little else to show, sends more often.
    uint64_t gap = CP_MIN((now - recording->began) / 8, 40 * CP_MILLISECOND);
    FOR_EACH_TAP((cp_recording *)recording, tap) if (tap->encoder.urgent) return true;
    return recording->behind || now >= recording->last_pump + gap || cp_writers_filling();
}

uint64_t cp_recording_run(cp_recording *recording, bool pass_now) {
    if (!recording->sampler) return UINT64_MAX;
    if (pass_now || cp_now() >= recording->next_pass.earliest)
        recording->next_pass = cp_sampler_pass(recording->sampler);
    bool filling = cp_writers_filling();
    if (pump_is_due(recording, cp_now())) pump(recording, false);
    if (recording->behind && any_controller_keeps_up(recording)) return 0;
    return CP_MIN(recording->next_pass.latest, filling ? cp_now() + CP_MILLISECOND : UINT64_MAX);
}

// The recording runs at the highest rate, and with all the categories, that any session wants.
static void reconfigure(cp_recording *recording) {
    const char *filters[CP_MAX_TAPS];
    size_t filter_count = 0;
    uint64_t interval = 0;
    bool native = false, trace = false;
    FOR_EACH_TAP(recording, tap) {
        if (cp_tap_marks(tap)) filters[filter_count++] = tap->options.categories.data;
        if (cp_tap_samples(tap) && (!interval || tap->options.interval < interval)) interval = tap->options.interval;
        trace |= cp_tap_traces(tap);
        native |= tap->options.native && !tap->options.paused;
    }
    FOR_EACH_TAP(recording, tap) tap->sampled_faster = interval < tap->options.interval;
    cp_sampler_configure(recording->sampler, interval, native);
    cp_trace_collector_switch(&recording->tracing, trace);
    cp_categories_publish(filters, filter_count);
    recording->next_pass.earliest = recording->next_pass.latest = cp_now() + interval / 2;
}

static void stop_if_unused(cp_recording *recording) {
    if (recording->tap_count) return;
    cp_writers_note_sent(cp_writers_position());
    cp_sampler_destroy(recording->sampler);
    cp_map_free(&recording->problems);
    *recording = (cp_recording){0};
}

cprof_status cp_recording_add_tap(cp_recording *recording, const cp_start *options, cp_channel *channel, cp_waker *wake,
                                  cp_tap **tap) {
    if (recording->tap_count == CP_MAX_TAPS)
        return cp_fail(CPROF_ERROR_STATE, "at most %d sessions can record a process at once", CP_MAX_TAPS);
    cp_recording_fence(recording);
    cp_sink sink = {on_sample,  on_thread_changed, on_marker, on_marker_stack, on_frames_ending,
                    on_dropped, on_problem,        wake,      recording};
    if (!recording->sampler) CP_TRY(cp_sampler_create(&sink, &recording->sampler));
    *tap = cp_tap_open(options, channel, cp_sampler_own_cpu(recording->sampler));
    if (!*tap) return stop_if_unused(recording), cp_out_of_memory();
    if (!recording->tap_count) cp_writers_take_dropped();
    recording->taps[recording->tap_count++] = *tap;
    recording->began = cp_now();
    cp_map_free(&recording->problems);
    reconfigure(recording);
    // So that the process appears, however soon it dies.
    cp_tap_pump(*tap, cp_now(), cp_sampler_own_cpu(recording->sampler), true);
    return CPROF_OK;
}

void cp_recording_remove_tap(cp_recording *recording, cp_tap *tap, bool finish) {
    if (finish) {
        cp_recording_fence(recording);
        cp_tap_cut_spans(tap);
        cp_tap_end_chunk(tap);
    }
    for (size_t i = 0; i < recording->tap_count; i++)
        if (recording->taps[i] == tap) recording->taps[i] = recording->taps[--recording->tap_count];
    cp_tap_close(tap);
    reconfigure(recording);
    stop_if_unused(recording);
}

void cp_recording_switch(cp_recording *recording, cp_tap *tap, cp_switch what) {
    cp_recording_fence(recording);
    cp_tap_switch(tap, what);
    reconfigure(recording);
}
