#include "live.h"

#include "profile/text.h"

enum { LONGEST = 400 };

const cp_profile_sample *cli_latest_sample(const cprof_profile *profile, const cp_profile_thread *thread) {
    if (!thread->sample_count) return NULL;
    const cp_profile_sample *samples = profile->samples.items + thread->first_sample;
    for (size_t i = thread->sample_count; i--;)
        if (samples[i].state != CP_STATE_UNSAMPLED) return &samples[i];
    return &samples[thread->sample_count - 1];
}

const char *cli_state_words(const cp_profile_sample *sample) {
    bool waiting = sample->state == CP_STATE_WAITING;
    if (sample->gil == CP_GIL_WAITING) return "waiting for the GIL";
    if (sample->gil == CP_GIL_HOLDING) return waiting ? "waiting, holds the GIL" : "running, holds the GIL";
    return waiting ? "waiting" : "running";
}

void cli_add_frame(cp_bytes *text, const cprof_profile *profile, uint32_t frame, bool whole_path) {
    const cp_profile_function *function = cp_frame_function(profile, frame);
    const char *file = cp_profile_string(profile, function->file);
    uint32_t line = profile->frames.items[frame].line;
    bool native = function->kind == CP_FRAME_NATIVE;
    cp_add_printable(text, cp_profile_text(profile, function->name), LONGEST);
    if (!*file) return;
    cp_bytes_printf(text, native ? " [" : " (");
    cp_add_printable(text, cp_text_of(native ? cp_base_name(file) : whole_path ? file : cp_short_path(file)), LONGEST);
    if (line) cp_bytes_printf(text, ":%u", line);
    cp_bytes_printf(text, native ? "]" : ")");
}
