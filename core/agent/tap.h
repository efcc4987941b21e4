// One session's view of this process's recording: its filters, its pauses, its rate and its losses.
#pragma once
#include "agent/encoder.h"
#include "protocol/selection.h"

typedef struct {
    cp_start options; // its text is ours, and ends with a NUL
    cp_selection selection;
    cp_encoder encoder;
    bool sampled_faster; // than it asked, for another session's sake
    cp_map held_back;    // by thread: time that makes up less than one of its intervals
    cp_map open_spans;   // by id: those whose beginning it has written
    cp_bytes selected;
    uint64_t lost[CP_LOSS_KINDS];
    uint64_t lost_calls;
    uint64_t own_cpu_before;
    // Positions in the threads' chunks: one that has been sent, and one that will be once the channel's total is `due`.
    uint64_t sent_position, next_position, due;
} cp_tap;

cp_tap *cp_tap_open(const cp_start *options, cp_channel *channel, uint64_t own_cpu);
void cp_tap_close(cp_tap *tap);

static inline bool cp_tap_samples(const cp_tap *tap) {
    return tap->options.interval && !tap->options.paused && !tap->options.sampling_paused;
}
static inline bool cp_tap_marks(const cp_tap *tap) { return tap->options.markers && !tap->options.paused; }
static inline bool cp_tap_traces(const cp_tap *tap) { return tap->options.trace && !tap->options.paused; }

void cp_tap_calls(cp_tap *tap, const cp_traced_calls *calls);
void cp_tap_sample(cp_tap *tap, const cp_sample *sample);
void cp_tap_thread_changed(cp_tap *tap, const cp_thread_info *thread);
// `end` is the position after the entries, or 0 if they are not from the threads' chunks.
void cp_tap_markers(cp_tap *tap, const cp_thread_info *thread, cp_text entries, uint64_t end);
// A position up to which its markers have left the process. Only between two pumps.
uint64_t cp_tap_sent_position(cp_tap *tap);
void cp_tap_marker_stack(cp_tap *tap, const cp_thread_info *thread, uint64_t time, const cp_stack *stack);
bool cp_tap_lacks_open_span(const cp_tap *tap, uint64_t id);
void cp_tap_open_span(cp_tap *tap, const cp_thread_info *thread, uint8_t *entry);
// Ends the spans that are still open, as cut.
void cp_tap_cut_spans(cp_tap *tap);
void cp_tap_switch(cp_tap *tap, cp_switch what);
void cp_tap_problem(cp_tap *tap, const char *text, bool only_a_note);
// Queues all that it holds. `settled` says that every thread's time up to now is in it.
void cp_tap_pump(cp_tap *tap, uint64_t time, uint64_t own_cpu, bool settled);
void cp_tap_end_chunk(cp_tap *tap);
