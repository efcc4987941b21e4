// Whole sessions through the C API, with real sampling.
#include "unit.h"

#include "platform/platform.h"
#include "platform/service.h"
#include "profile/profile.h"
#include "sampler/language.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static cprof_session *started(const char *options) {
    cprof_session *session = cprof_session_create(CPROF_BACKEND_IN_PROCESS);
    assert_int_equal(cprof_session_configure(session, "auto_markers=false"), CPROF_OK);
    assert_int_equal(cprof_session_configure(session, options), CPROF_OK);
    assert_int_equal(cprof_session_start(session), CPROF_OK);
    return session;
}

static cprof_profile *finished(cprof_session *session) {
    cprof_profile *profile;
    assert_int_equal(cprof_session_stop(session), CPROF_OK);
    assert_int_equal(cprof_session_profile(session, NULL, NULL, &profile), CPROF_OK);
    cprof_session_destroy(session);
    return profile;
}

static void spin(uint64_t ns) {
    uint64_t start, cpu;
    for (cprof_thread_cpu_time_ns(0, &start), cpu = start; cpu < start + ns; cprof_thread_cpu_time_ns(0, &cpu))
        for (volatile int i = 0; i < 20000; i++) continue;
}

enum { THREADS = 8, MARKERS = 10000000 };

static void *mark_many(void *unused) {
    for (int i = 0; i < MARKERS / THREADS / 2; i++) {
        CPROF_SPAN("span");
        cprof_mark("mark");
    }
    return unused;
}

static void check_nothing_lost_uncounted(const char *options) {
    cprof_session *session = started(options);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, mark_many, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    cprof_profile *profile = finished(session);
    const uint64_t *lost = profile->stats.lost;
    size_t whole = 0; // a span whose end was lost appears as cut, and is counted too
    for (size_t i = 0; i < profile->markers.count; i++) whole += !(profile->markers.items[i].flags & CP_MARKER_CUT);
    assert_true(whole > 100000);
    assert_in_range(whole + lost[CP_LOSS_MARKERS_DROPPED] + lost[CP_LOSS_MARKERS_OVERWRITTEN] +
                        lost[CP_LOSS_MARKERS_DISCARDED],
                    MARKERS, MARKERS);
    assert_true(profile->problems.count > 0);
    cprof_profile_destroy(profile);
}

TEST(a_ring_counts_every_marker_that_it_loses) { check_nothing_lost_uncounted("buffer=16M flush_timeout=60"); }
TEST(discarding_counts_every_marker_that_it_loses) {
    check_nothing_lost_uncounted("buffer=16M policy=discard flush_timeout=60");
}

TEST(every_surviving_chunk_resolves_its_stacks) {
    cprof_session *session = started("buffer=8K rate=10000");
    spin(600 * CP_MILLISECOND);
    cprof_profile *profile = finished(session);
    assert_true(profile->stats.lost[CP_LOSS_SAMPLES_OVERWRITTEN] > 0 && profile->stats.cpu > 0);
    uint64_t under_main = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const cp_profile_stack *stack = &profile->stacks.items[profile->samples.items[i].stack];
        while (stack->parent) stack = &profile->stacks.items[stack->parent];
        if (!strcmp(cp_profile_string(profile, cp_frame_function(profile, stack->frame)->name), "main"))
            under_main += profile->samples.items[i].cpu;
    }
    assert_true(under_main > profile->stats.cpu * 9 / 10);
    cprof_profile_destroy(profile);
}

TEST(a_slow_session_keeps_its_rate_beside_a_fast_one) {
    cprof_session *slow = started("rate=50"), *fast = started("rate=2000");
    spin(400 * CP_MILLISECOND);
    cprof_profile *few = finished(slow), *many = finished(fast);
    assert_in_range((uint64_t)few->stats.rate, 30, 70);
    assert_true(many->stats.rate > 3 * few->stats.rate);
    assert_in_range(few->stats.cpu, 390 * CP_MILLISECOND, 450 * CP_MILLISECOND);
    cprof_profile_destroy(few);
    cprof_profile_destroy(many);
}

// A language whose stacks are all half built, or whose frames hold up the recorder.
static atomic_bool tearing, stalling;
static atomic_int troubled_walks;

static bool walk_torn(cp_walk *walk) {
    bool torn = tearing && walk->own_thread;
    troubled_walks += torn || stalling;
    return !torn;
}

static void place_slowly(__attribute__((unused)) cp_script_frame *frames, __attribute__((unused)) size_t count,
                         __attribute__((unused)) cp_native_frame *natives, __attribute__((unused)) size_t depth) {
    while (stalling) usleep(1000);
}

static cprof_session *started_with(atomic_bool *trouble) {
    static const cp_language troubled = {.walk = walk_torn, .place = place_slowly};
    cp_language_add(&troubled);
    cprof_session *session = started("rate=10000");
    spin(20 * CP_MILLISECOND);
    troubled_walks = 0;
    *trouble = true;
    return session;
}

static uint64_t dropped_by(cprof_session *session) {
    tearing = stalling = false;
    cprof_profile *profile = finished(session);
    uint64_t dropped = profile->stats.lost[CP_LOSS_SAMPLES_DROPPED];
    cprof_profile_destroy(profile);
    return dropped;
}

TEST(torn_samples_are_dropped_and_counted) {
    cprof_session *session = started_with(&tearing);
    spin(200 * CP_MILLISECOND);
    uint64_t dropped = dropped_by(session);
    assert_true(troubled_walks > 10 && dropped >= (uint64_t)troubled_walks * 9 / 10);
}

TEST(samples_that_find_the_queue_full_are_counted) {
    cprof_session *session = started_with(&stalling);
    // Walks cease once the queue is full.
    for (int before = -1; before != troubled_walks; spin(100 * CP_MILLISECOND)) before = troubled_walks;
    assert_true(dropped_by(session) > 5);
}

static int count_lines(const char *path) {
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    int lines = 0;
    for (int c; (c = fgetc(file)) != EOF;) lines += c == '\n';
    assert_int_equal(fclose(file), 0);
    return lines;
}

TEST(a_thousand_cycles_leave_no_thread) {
    cprof_session *session = started("");
    int mappings = count_lines("/proc/self/maps");
    for (int i = 0; i < 1000; i++) {
        assert_int_equal(cprof_session_start(session), CPROF_OK);
        cprof_mark("cycle");
        if (i % 2) assert_int_equal(cprof_session_stop(session), CPROF_OK);
    }
    assert_int_equal(cp_own_thread_count(), 0);
    assert_int_equal(count_lines("/proc/self/timers"), 0);
    assert_in_range(count_lines("/proc/self/maps"), 0, mappings + 400); // the sanitizer keeps some
    assert_null(getenv("CPROF_CONTROL"));
    cprof_profile *profile = finished(session);
    assert_int_equal(profile->markers.count, 1);
    cprof_profile_destroy(profile);
}

static cprof_status blocking_in_callback;

static void stop_and_destroy(cprof_session *session, void *done) {
    blocking_in_callback = cprof_session_stop(session);
    cprof_session_destroy(session);
    sem_post(done);
}

TEST(a_callback_may_destroy_its_session_but_not_block) {
    sem_t done;
    sem_init(&done, 0, 0);
    cprof_session *session = cprof_session_create(CPROF_BACKEND_IN_PROCESS);
    cprof_session_configure(session, "duration=100ms");
    cprof_session_set_stop_callback(session, stop_and_destroy, &done);
    cprof_session_start_async(session, NULL, NULL);
    sem_wait(&done);
    assert_int_equal(blocking_in_callback, CPROF_ERROR_STATE);
    while (cp_own_thread_count()) usleep(1000);
}

TEST(options_are_all_or_nothing) {
    cprof_session *session = started("rate=100");
    cprof_mark("kept");
    const char *wrong[] = {"rate=200 buffer=1", "rate=200 nonsense=1", "rate=200 threads='open", "rate", "rate=nan"};
    for (size_t i = 0; i < CP_COUNT(wrong); i++)
        assert_int_equal(cprof_session_configure(session, wrong[i]), CPROF_ERROR_ARGUMENT);
    assert_int_equal(cprof_session_setup(session, "\x0a\x05\x08", 3), CPROF_ERROR_FORMAT);
    assert_int_equal(cprof_session_ensure_started(session), CPROF_OK);
    cprof_profile *profile = finished(session);
    assert_int_equal(profile->markers.count, 1);
    cprof_profile_destroy(profile);
}

TEST(null_arguments_are_refused) {
    cprof_session *session = started("rate=0");
    cprof_status statuses[] = {
        cprof_session_start(NULL),
        cprof_session_stop(NULL),
        cprof_session_pause(NULL),
        cprof_session_flush(NULL, 0),
        cprof_session_configure(NULL, ""),
        cprof_session_start_async(NULL, NULL, NULL),
        cprof_session_destroy_chunks(NULL, 0),
        cprof_session_set_stop_callback(NULL, NULL, NULL),
        cprof_session_save_async(NULL, "a.cprof", 0, NULL, NULL),
        cprof_session_setup(session, NULL, 1),
        cprof_session_read(session, NULL, NULL),
        cprof_session_profile(session, NULL, NULL, NULL),
        cprof_session_next_chunk_update(session, 1, NULL),
        cprof_thread_cpu_time_ns(0, NULL),
    };
    for (size_t i = 0; i < CP_COUNT(statuses); i++) assert_int_equal(statuses[i], CPROF_ERROR_ARGUMENT);
    assert_int_equal(cprof_session_state(NULL), CPROF_STOPPED);
    cprof_profile_destroy(finished(session));
    assert_non_null(strstr(cprof_last_error(), "must not be NULL"));
}

// Another thread may be in getenv, reading the list that it found there.
TEST(a_start_does_not_free_the_environment) {
    setenv("CPROF_TEST", "puts the list on the heap", true);
    char **before = environ, *first = *before;
    cprof_session *session = started("children=true");
    const char *address = getenv("CPROF_CONTROL");
    assert_true(address && strchr(address, ':'));
    assert_ptr_equal(*before, first);
    cprof_profile_destroy(finished(session));
    assert_null(getenv("CPROF_CONTROL"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_counts_every_marker_that_it_loses),
        cmocka_unit_test(discarding_counts_every_marker_that_it_loses),
        cmocka_unit_test(every_surviving_chunk_resolves_its_stacks),
        cmocka_unit_test(a_slow_session_keeps_its_rate_beside_a_fast_one),
        cmocka_unit_test(torn_samples_are_dropped_and_counted),
        cmocka_unit_test(samples_that_find_the_queue_full_are_counted),
        cmocka_unit_test(a_thousand_cycles_leave_no_thread),
        cmocka_unit_test(a_callback_may_destroy_its_session_but_not_block),
        cmocka_unit_test(a_start_does_not_free_the_environment),
        cmocka_unit_test(options_are_all_or_nothing),
        cmocka_unit_test(null_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
