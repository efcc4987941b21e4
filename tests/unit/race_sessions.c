// Seeded random session calls from several threads, under ThreadSanitizer.
// Each thread checks a session of its own against a model, while all of them also hammer a shared one.
#include "unit.h"

#include "base/map.h"
#include "profile/profile.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { THREADS = 4, STEPS = 400 };
enum {
    START,
    ENSURE,
    STOP,
    PAUSE,
    RESUME,
    PAUSE_SAMPLING,
    RESUME_SAMPLING,
    WAIT,
    FLUSH,
    PROFILE,
    READ,
    MARK,
    STEP_KINDS
};

typedef struct {
    bool ever_started, running, paused, sampling_paused;
    size_t markers;
    unsigned stops;
} model;

typedef struct {
    uint64_t seed;
    char category[16];
    atomic_uint stop_callbacks;
    model expected;
    char disagreement[128];
} player;

static cprof_session *shared;

// The loader's list is read under the loader's lock, which ThreadSanitizer does not see.
const char *__tsan_default_suppressions(void) { return "race:note_module"; }

static void ignore_piece(__attribute__((unused)) const void *data, __attribute__((unused)) size_t size,
                         __attribute__((unused)) bool has_more, __attribute__((unused)) void *user) {}

static cprof_status call(cprof_session *session, int step, bool async, size_t *markers) {
    cprof_profile *profile = NULL;
    cprof_status status = CPROF_OK;
    switch (step) {
    case START:
        return async ? cprof_session_start_async(session, NULL, NULL) : cprof_session_start(session);
    case ENSURE:
        return cprof_session_ensure_started(session);
    case STOP:
        return async ? cprof_session_stop_async(session, NULL, NULL) : cprof_session_stop(session);
    case PAUSE:
        return cprof_session_pause(session);
    case RESUME:
        return cprof_session_resume(session);
    case PAUSE_SAMPLING:
        return cprof_session_pause_sampling(session);
    case RESUME_SAMPLING:
        return cprof_session_resume_sampling(session);
    case WAIT:
        return cprof_session_wait_for_sample(session, 0);
    case FLUSH:
        return cprof_session_flush(session, 0);
    case READ:
        return cprof_session_read(session, ignore_piece, NULL);
    case PROFILE:
        status = cprof_session_profile(session, NULL, NULL, &profile);
        break;
    default:
        break;
    }
    if (profile) *markers = profile->markers.count;
    cprof_profile_destroy(profile);
    return status;
}

// Returns whether the call should succeed.
static bool predict(model *state, int step) {
    if (step == START || (step == ENSURE && !state->running))
        *state = (model){true, true, .stops = state->stops + state->running};
    if (step == STOP) state->stops += state->running, state->running = false;
    if (step == PAUSE || step == RESUME) state->paused = step == PAUSE;
    if (step == PAUSE_SAMPLING || step == RESUME_SAMPLING) state->sampling_paused = step == PAUSE_SAMPLING;
    if (step == READ) state->markers = 0;
    if (step == MARK && state->running && !state->paused) state->markers += 2;
    if (step == WAIT) return state->running && !state->paused && !state->sampling_paused;
    if (step == FLUSH) return state->running;
    return step == PROFILE || step == READ ? state->ever_started : true;
}

static void count_stop(__attribute__((unused)) cprof_session *session, void *self) {
    ((player *)self)->stop_callbacks++;
}

static void *play(void *pointer) {
    player *self = pointer;
    char options[128];
    snprintf(options, sizeof options, "categories=%s children=false flush_timeout=60", self->category);
    cprof_session *session = cprof_session_create(CPROF_BACKEND_IN_PROCESS);
    cprof_session_configure(session, options);
    cprof_session_set_stop_callback(session, count_stop, self);
    for (int i = 0; i < STEPS && !*self->disagreement; i++) {
        uint64_t dice = self->seed = cp_mix(self->seed, 1);
        int step = CP_MIN((int)(dice % (STEP_KINDS + 4)), MARK);
        bool async = dice >> 20 & 1, succeeds = predict(&self->expected, step);
        const model *expected = &self->expected;
        size_t markers = expected->markers, unused;
        cprof_status status = call(session, step, async, &markers);
        if (async) cprof_session_clear_pages(session); // any blocking call waits for the asynchronous ones
        if (step == MARK) {
            cprof_marker marker = {.name = "step", .category = self->category, .stack = async};
            cprof_span *span = cprof_span_begin_with(&marker);
            cprof_mark_with(&marker);
            cprof_span_end(span);
        }
        cprof_state state = !expected->running ? CPROF_STOPPED : expected->paused ? CPROF_PAUSED : CPROF_RUNNING;
        if (status != (succeeds ? CPROF_OK : CPROF_ERROR_STATE) || cprof_session_state(session) != state ||
            markers != expected->markers)
            snprintf(self->disagreement, sizeof self->disagreement,
                     "call %d, of kind %d: status %d, %zu markers for %zu", i, step, status, markers,
                     expected->markers);
        status = call(shared, (int)((dice >> 32) % MARK), dice >> 21 & 1, &unused);
        if (status != CPROF_OK && status != CPROF_ERROR_STATE)
            snprintf(self->disagreement, sizeof self->disagreement, "shared: %.100s", cprof_last_error());
    }
    predict(&self->expected, STOP);
    cprof_session_destroy(session);
    return NULL;
}

TEST(random_calls_agree_with_the_model) {
    shared = cprof_session_create(CPROF_BACKEND_IN_PROCESS);
    cprof_session_configure(shared, "rate=3000 children=false flush_timeout=60");
    static player players[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        players[i].seed = 2024 + (uint64_t)i;
        snprintf(players[i].category, sizeof players[i].category, "player%d", i);
        pthread_create(&threads[i], NULL, play, &players[i]);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    cprof_session_destroy(shared);
    for (int i = 0; i < THREADS; i++) {
        assert_string_equal(players[i].disagreement, "");
        assert_int_equal(players[i].stop_callbacks, players[i].expected.stops);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_calls_agree_with_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
