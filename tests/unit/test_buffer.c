// The slot pool, the threads' chunks and the session's store.
#include "unit.h"

#include "base/map.h"
#include "buffer/store.h"
#include "buffer/writer.h"

#include <stdlib.h>

TEST(the_pool_gives_out_the_lowest_free_slot_once) {
    static cp_pool pool;
    size_t slot = 0;
    for (size_t expected = 0; expected < 128; expected++) {
        assert_true(cp_pool_claim(&pool, 128, &slot));
        assert_int_equal(slot, expected);
    }
    assert_false(cp_pool_claim(&pool, 128, &slot));
    cp_pool_release(&pool, 100);
    cp_pool_release(&pool, 7);
    assert_int_equal(cp_pool_next_taken(&pool, 128, 7), 8);
    assert_true(cp_pool_claim(&pool, 128, &slot));
    assert_int_equal(slot, 7);
}

static void count_bytes(void *total, __attribute__((unused)) const cp_writer_chunk *chunk, cp_text entries) {
    *(size_t *)total += entries.size;
}

TEST(full_writers_count_what_they_drop_and_recover) {
    enum { SIZE = 4000, PER_CHUNK = 4, TRIES = CP_WRITER_CHUNKS * PER_CHUNK + 10 };
    cp_writers_open();
    cp_thread_writer *writer = cp_thread_writer_get();
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < TRIES; i++)
            if (cp_thread_writer_reserve(writer, SIZE)) cp_thread_writer_commit(writer, SIZE);
        size_t drained = 0;
        assert_false(cp_writers_drain(1 << 20, count_bytes, &drained));
        assert_true(cp_writers_drain(SIZE_MAX, count_bytes, &drained));
        cp_writers_note_sent(cp_writers_position());
        assert_int_equal(cp_writers_take_dropped(), 10);
        assert_int_equal(drained, (size_t)(TRIES - 10) * SIZE);
    }
}

static size_t salvaged_after(uint64_t received, bool whole) {
    size_t size = 0;
    assert_int_equal(cp_writers_salvage(cp_writers.memory, received, count_bytes, &size), whole);
    return size;
}

static void write_entries(int count) {
    while (count--)
        if (cp_thread_writer_reserve(cp_thread_writer_get(), 4000)) cp_thread_writer_commit(cp_this_writer, 4000);
}

TEST(what_has_not_arrived_is_salvaged_or_known_to_be_gone) {
    size_t drained = 0;
    cp_writers_open();
    uint64_t start = cp_writers_position();
    write_entries(10);
    cp_writers_drain(1 << 20, count_bytes, &drained);
    write_entries(1);
    cp_writers_drain(1 << 20, count_bytes, &drained);
    assert_int_equal(drained, 40000); // the last entry waits, behind two that have not been sent
    for (size_t arrived = 0; arrived <= drained; arrived += 4000)
        assert_int_equal(salvaged_after(start + arrived, true), 44000 - arrived);

    cp_writers_note_sent(start + 16000);
    assert_int_equal(salvaged_after(start + 16000, true), 28000);
    assert_int_equal(salvaged_after(start + 12000, false), 28000);
    cp_writers_drain(SIZE_MAX, count_bytes, &drained);
    assert_int_equal(salvaged_after(start + 36000, false), 4000);
    assert_int_equal(salvaged_after(start + 40000, true), 4000);
}

static void add_up(const cp_chunk *chunk, uint64_t *bytes, uint64_t *samples, uint64_t *chunks) {
    for (; chunk; chunk = chunk->next, ++*chunks) {
        *bytes += sizeof *chunk + chunk->records.size;
        *samples += chunk->samples;
        if (chunk->next) assert_true(chunk->done <= chunk->next->done);
    }
}

// Random pieces from several streams: the accounts always match the chunks, and every sample is kept or counted.
static void check_random_use(cp_policy policy, uint64_t seed) {
    static char content[3000];
    cp_store store = {100000, policy};
    uint64_t added = 0;
    for (uint64_t now = 1; now < 2000; now++) {
        uint64_t dice = seed = cp_mix(seed, now);
        cp_piece piece = {dice % 5 == 0, dice % 7, 0, {content, (dice >> 8) % sizeof content}};
        bool was_full = store.full, kept = cp_store_add(&store, (dice >> 32) % 4, &piece, now);
        added += piece.samples;
        assert_true(policy == CP_POLICY_RING ? kept : !(was_full && kept));
        if (dice % 97 == 0) cp_store_destroy(&store, now - 50, true);

        uint64_t released = 0, in_use = 0, samples = 0, chunks = 0, unused = 0;
        add_up(store.oldest, &released, &samples, &chunks);
        add_up(store.in_use, &in_use, &samples, &unused);
        assert_int_equal(store.totals.released_bytes, released);
        assert_int_equal(store.totals.unreleased_bytes, in_use);
        assert_int_equal(store.totals.released_chunks, chunks);
        assert_true(!store.oldest || released + in_use <= store.limit + sizeof(cp_chunk));
        assert_int_equal(samples + store.lost[CP_LOSS_SAMPLES_OVERWRITTEN] + store.lost[CP_LOSS_SAMPLES_DISCARDED],
                         added);
    }
    assert_true(store.lost[policy == CP_POLICY_RING ? CP_LOSS_SAMPLES_OVERWRITTEN : CP_LOSS_SAMPLES_DISCARDED] > 0);
    cp_store_free(&store);
}

TEST(a_ring_keeps_its_budget_and_counts_every_loss) {
    for (uint64_t seed = 0; seed < 20; seed++) check_random_use(CP_POLICY_RING, seed);
}

TEST(discarding_keeps_its_budget_and_counts_every_loss) {
    for (uint64_t seed = 0; seed < 20; seed++) check_random_use(CP_POLICY_DISCARD, seed);
}

TEST(destroying_includes_the_bound_and_spares_chunks_in_use) {
    cp_store store = {1 << 20, CP_POLICY_RING};
    for (uint64_t now = 1; now <= 4; now++) cp_store_add(&store, now, &(cp_piece){now < 4, 1, 0, {"x", 1}}, now);
    cp_store_destroy(&store, 2, true);
    assert_int_equal(store.totals.oldest_done, 3);
    cp_store_destroy(&store, UINT64_MAX, true);
    assert_int_equal(store.lost[CP_LOSS_SAMPLES_OVERWRITTEN], 3);
    assert_non_null(store.in_use);
    cp_store_free(&store);
}

TEST(the_map_agrees_with_an_array) {
    uint64_t values[500] = {0}, dice = 0;
    cp_map map = {0};
    for (int i = 0; i < 50000; i++) {
        size_t key = (dice = cp_mix(dice, 1)) % CP_COUNT(values);
        assert_int_equal(cp_map_get(&map, key), values[key]);
        values[key] = dice >> 62;
        if (values[key])
            assert_true(cp_map_put(&map, key, values[key]));
        else
            cp_map_remove(&map, key);
    }
    cp_map_free(&map);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pool_gives_out_the_lowest_free_slot_once),
        cmocka_unit_test(full_writers_count_what_they_drop_and_recover),
        cmocka_unit_test(what_has_not_arrived_is_salvaged_or_known_to_be_gone),
        cmocka_unit_test(a_ring_keeps_its_budget_and_counts_every_loss),
        cmocka_unit_test(discarding_keeps_its_budget_and_counts_every_loss),
        cmocka_unit_test(destroying_includes_the_bound_and_spares_chunks_in_use),
        cmocka_unit_test(the_map_agrees_with_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
