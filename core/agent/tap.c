#include "agent/tap.h"

#include "base/values.h"
#include "buffer/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Above all that the threads' chunks can hold, so it is reached only when a controller has stopped reading.
enum { MOST_BACKLOG = 80 << 20 };
enum { LARGEST_PIECE = 12 << 10 };

typedef struct {
    cp_thread_info thread;
    uint64_t chunk_start; // of the chunk that has its beginning
    uint8_t entry[];
} open_span;

cp_tap *cp_tap_open(const cp_start *options, cp_channel *channel, uint64_t own_cpu) {
    cp_tap *tap = calloc(1, sizeof *tap + options->threads.size + options->categories.size + 2);
    if (!tap) return NULL;
    tap->options = *options;
    char *text = (char *)(tap + 1);
    tap->options.threads.data = memcpy(text, options->threads.data, options->threads.size);
    tap->options.categories.data =
        memcpy(text + options->threads.size + 1, options->categories.data, options->categories.size);
    tap->own_cpu_before = own_cpu;
    cp_encoder_open(&tap->encoder, channel, options->native);
    tap->encoder.position = cp_writers_position();
    tap->selection = (cp_selection){cp_now(), tap->options.categories.data};
    if (options->paused) cp_tap_switch(tap, CP_SWITCH_PAUSE);
    if (options->sampling_paused) cp_tap_switch(tap, CP_SWITCH_PAUSE_SAMPLING);
    return tap;
}

void cp_tap_close(cp_tap *tap) {
    if (!tap) return;
    cp_encoder_close(&tap->encoder);
    cp_map_free(&tap->held_back);
    cp_map_free_with_values(&tap->open_spans);
    cp_bytes_free(&tap->selected);
    free(tap);
}

static bool wants_thread(const cp_tap *tap, const cp_thread_info *thread) {
    return !tap->options.threads.size || cp_thread_name_matches(tap->options.threads.data, thread->name);
}

static bool is_stalled(const cp_tap *tap) { return cp_channel_backlog(tap->encoder.channel) > MOST_BACKLOG; }

void cp_tap_end_chunk(cp_tap *tap) { cp_encoder_end_chunk(&tap->encoder); }

static void end_chunk_if_full(cp_tap *tap) {
    if (cp_encoder_chunk_size(&tap->encoder) >= tap->options.chunk_size) cp_tap_end_chunk(tap);
    // A full buffer or file refuses whole pieces, so they are kept small.
    if (tap->encoder.records.size >= LARGEST_PIECE) cp_encoder_close_piece(&tap->encoder, NULL);
}

// Lets one of several samples stand for them all. Returns false for the others.
static bool thin(cp_tap *tap, cp_sample *sample) {
    uint64_t held = cp_map_get(&tap->held_back, sample->thread->id);
    sample->wall += (held >> 32) * CP_MICROSECOND;
    sample->cpu += (held & UINT32_MAX) * CP_MICROSECOND;
    held = sample->wall / CP_MICROSECOND << 32 | sample->cpu / CP_MICROSECOND;
    if (tap->sampled_faster && !sample->settles && sample->cpu < tap->options.interval * 19 / 20 &&
        sample->wall < 60 * CP_SECOND && cp_map_put(&tap->held_back, sample->thread->id, held))
        return false;
    cp_map_remove(&tap->held_back, sample->thread->id);
    return true;
}

void cp_tap_sample(cp_tap *tap, const cp_sample *given) {
    if (!cp_tap_samples(tap) || !wants_thread(tap, given->thread)) return;
    cp_sample sample = *given;
    bool may_thin = sample.state != CP_STATE_WAITING && (tap->sampled_faster || tap->held_back.count);
    if ((may_thin && !thin(tap, &sample)) || !sample.wall) return;
    if (is_stalled(tap)) {
        tap->lost[CP_LOSS_SAMPLES_DISCARDED]++;
        return;
    }
    cp_encoder_sample(&tap->encoder, &sample);
    end_chunk_if_full(tap);
}

void cp_tap_calls(cp_tap *tap, const cp_traced_calls *calls) {
    if (!cp_tap_traces(tap) || !wants_thread(tap, calls->thread)) return;
    if (is_stalled(tap))
        tap->lost_calls += calls->calls;
    else
        cp_encoder_calls(&tap->encoder, calls);
    end_chunk_if_full(tap);
}

void cp_tap_thread_changed(cp_tap *tap, const cp_thread_info *thread) {
    cp_encoder_thread_changed(&tap->encoder, thread);
}

static void forget_open_span(cp_tap *tap, uint64_t id) {
    free(cp_map_pointer(&tap->open_spans, id));
    cp_map_remove(&tap->open_spans, id);
}

static void write_selected(cp_tap *tap, const cp_thread_info *thread, uint64_t count) {
    if (is_stalled(tap))
        tap->lost[CP_LOSS_MARKERS_DROPPED] += count;
    else if (count)
        cp_encoder_markers(&tap->encoder, thread, cp_bytes_view(&tap->selected), count);
    tap->encoder.channel->broken |= tap->selected.failed;
    end_chunk_if_full(tap);
}

void cp_tap_markers(cp_tap *tap, const cp_thread_info *thread, cp_text entries, uint64_t end) {
    bool wanted = wants_thread(tap, thread);
    while (entries.size && cp_tap_marks(tap)) {
        uint64_t count = 0;
        for (tap->selected.size = 0; entries.size && tap->selected.size < tap->options.chunk_size;) {
            const cp_marker_head *head = (const cp_marker_head *)entries.data;
            entries = (cp_text){entries.data + head->size, entries.size - head->size};
            // A span may end on another thread than the one that it was taken for.
            bool begun =
                head->flags & CP_MARKER_SPAN && tap->open_spans.count && cp_map_get(&tap->open_spans, head->id);
            if (begun) forget_open_span(tap, head->id);
            if (wanted || begun) count += cp_selection_take(&tap->selection, (const uint8_t *)head, &tap->selected);
        }
        if (end) tap->encoder.position = end - entries.size;
        write_selected(tap, thread, count);
    }
}

uint64_t cp_tap_sent_position(cp_tap *tap) {
    const cp_channel *channel = tap->encoder.channel;
    if (channel->total_sent < tap->due) return tap->sent_position;
    tap->sent_position = cp_channel_backlog(channel) ? tap->next_position : tap->encoder.position;
    tap->next_position = tap->encoder.position;
    tap->due = channel->total_sent + cp_channel_backlog(channel);
    return tap->sent_position;
}

void cp_tap_marker_stack(cp_tap *tap, const cp_thread_info *thread, uint64_t time, const cp_stack *stack) {
    if (!cp_tap_marks(tap) || !wants_thread(tap, thread) || time < tap->selection.since || is_stalled(tap)) return;
    cp_encoder_marker_stack(&tap->encoder, thread, time, stack);
    end_chunk_if_full(tap);
}

bool cp_tap_lacks_open_span(const cp_tap *tap, uint64_t id) {
    return cp_tap_marks(tap) && !cp_map_get(&tap->open_spans, id);
}

static void write_open_span(cp_tap *tap, open_span *span, uint64_t count) {
    cp_text entry = {(const char *)span->entry, ((cp_marker_head *)span->entry)->size};
    cp_encoder_markers(&tap->encoder, &span->thread, entry, count);
    span->chunk_start = tap->encoder.chunk_start;
}

void cp_tap_open_span(cp_tap *tap, const cp_thread_info *thread, uint8_t *entry) {
    cp_marker_head *head = (cp_marker_head *)entry;
    head->flags |= CP_MARKER_OPEN;
    head->end = CP_MAX(cp_now(), head->start);
    tap->selected.size = 0;
    if (!cp_tap_lacks_open_span(tap, head->id) || !wants_thread(tap, thread) ||
        !cp_selection_take(&tap->selection, entry, &tap->selected))
        return;
    open_span *span = malloc(sizeof *span + head->size);
    if (!span || !cp_map_put(&tap->open_spans, head->id, (uintptr_t)span)) return free(span);
    *span = (open_span){*thread};
    memcpy(span->entry, tap->selected.data, head->size);
}

// Each chunk restates the open spans, which may outlast the chunks before it.
static void restate_open_spans(cp_tap *tap) {
    for (size_t i = 0; i < tap->open_spans.capacity; i++) {
        open_span *span = (open_span *)(uintptr_t)tap->open_spans.entries[i].value;
        if (!span || (span->chunk_start && span->chunk_start == tap->encoder.chunk_start)) continue;
        // Very many would fill chunk after chunk, so beyond half of one only the new ones are written.
        if (span->chunk_start && cp_encoder_chunk_size(&tap->encoder) > tap->options.chunk_size / 2) continue;
        write_open_span(tap, span, 0);
        end_chunk_if_full(tap);
    }
}

void cp_tap_cut_spans(cp_tap *tap) {
    uint64_t now = cp_now();
    for (size_t i = 0; i < tap->open_spans.capacity; i++) {
        open_span *span = (open_span *)(uintptr_t)tap->open_spans.entries[i].value;
        if (!span) continue;
        cp_marker_head *head = (cp_marker_head *)span->entry;
        head->flags = (uint16_t)((head->flags & ~CP_MARKER_OPEN) | CP_MARKER_CUT);
        head->end = now;
        write_open_span(tap, span, 1);
        end_chunk_if_full(tap);
    }
    cp_map_free_with_values(&tap->open_spans);
}

void cp_tap_switch(cp_tap *tap, cp_switch what) {
    if (what == CP_SWITCH_PAUSE) cp_tap_cut_spans(tap);
    if (what == CP_SWITCH_RESUME) tap->selection.since = cp_now();
    if (what == CP_SWITCH_PAUSE || what == CP_SWITCH_RESUME) tap->options.paused = what == CP_SWITCH_PAUSE;
    if (what == CP_SWITCH_PAUSE_SAMPLING || what == CP_SWITCH_RESUME_SAMPLING)
        tap->options.sampling_paused = what == CP_SWITCH_PAUSE_SAMPLING;
    cp_encoder_close_piece(&tap->encoder, &(cp_record){CP_RECORD_SWITCH, .switched = {cp_now(), what}});
}

static void send_note(cp_tap *tap, const cp_record *record) {
    cp_bytes note = {0};
    cp_record_write(&note, record);
    cp_channel_queue(tap->encoder.channel, &(cp_message){CP_MESSAGE_NOTES, .text = cp_bytes_view(&note)});
    cp_bytes_free(&note);
}

void cp_tap_problem(cp_tap *tap, const char *text, bool only_a_note) {
    // A fallback is mostly the same for all processes, and is then named once.
    uint64_t pid = only_a_note ? 0 : (uint64_t)getpid();
    send_note(tap, &(cp_record){CP_RECORD_PROBLEM, .problem = {pid, only_a_note, cp_text_of(text)}});
}

void cp_tap_pump(cp_tap *tap, uint64_t time, uint64_t own_cpu, bool settled) {
    if (is_stalled(tap)) return;
    if (tap->encoder.chunk_start && time > tap->encoder.chunk_start + tap->options.chunk_age) cp_tap_end_chunk(tap);
    restate_open_spans(tap);
    for (cp_loss_kind kind = 0; kind < CP_LOSS_KINDS; tap->lost[kind++] = 0)
        if (tap->lost[kind]) send_note(tap, &(cp_record){CP_RECORD_LOSS, .loss = {kind, tap->lost[kind]}});
    if (tap->lost_calls && settled) {
        char text[80];
        snprintf(text, sizeof text, "%" PRIu64 " calls were not counted, for lack of memory", tap->lost_calls);
        cp_tap_problem(tap, text, false);
        tap->lost_calls = 0;
    }
    if (tap->options.paused && !settled) return;
    cp_encoder_close_piece(
        &tap->encoder, &(cp_record){CP_RECORD_PROGRESS, .progress = {time, own_cpu - tap->own_cpu_before, settled}});
}
