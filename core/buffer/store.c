#include "buffer/store.h"

#include <stdlib.h>

static uint64_t footprint(const cp_chunk *chunk) { return sizeof *chunk + chunk->records.size; }

static cp_chunk **find_in_use(cp_store *store, uint64_t stream) {
    cp_chunk **link = &store->in_use;
    while (*link && (*link)->stream != stream) link = &(*link)->next;
    return link;
}

static void note_change(cp_store *store) {
    store->totals.oldest_done = store->oldest ? store->oldest->done : 0;
    store->totals.newest_done = store->oldest ? store->newest->done : 0;
    store->changes++;
}

static void free_chunk(cp_chunk *chunk) {
    cp_bytes_free(&chunk->records);
    free(chunk);
}

static void destroy_oldest(cp_store *store, bool missed) {
    cp_chunk *chunk = store->oldest;
    store->oldest = chunk->next;
    store->totals.released_bytes -= footprint(chunk);
    store->totals.released_chunks--;
    if (missed) store->lost[CP_LOSS_SAMPLES_OVERWRITTEN] += chunk->samples;
    if (missed) store->lost[CP_LOSS_MARKERS_OVERWRITTEN] += chunk->markers;
    free_chunk(chunk);
    note_change(store);
}

static bool has_room(const cp_store *store, size_t size) {
    return store->totals.unreleased_bytes + store->totals.released_bytes + size <= store->limit;
}

void cp_store_count_discarded(cp_store *store, const cp_piece *piece) {
    store->lost[CP_LOSS_SAMPLES_DISCARDED] += piece->samples;
    store->lost[CP_LOSS_MARKERS_DISCARDED] += piece->markers;
}

bool cp_store_add(cp_store *store, uint64_t stream, const cp_piece *piece, uint64_t now) {
    size_t size = piece->records.size;
    if (store->policy == CP_POLICY_DISCARD && !has_room(store, size)) store->full = true;

    cp_chunk **link = find_in_use(store, stream);
    if (!store->full && !*link && (*link = calloc(1, sizeof **link))) {
        (*link)->stream = stream;
        store->totals.unreleased_bytes += sizeof **link;
    }
    cp_chunk *chunk = *link;
    if (chunk && !store->full) cp_bytes_add(&chunk->records, piece->records.data, size);
    // Later pieces would use definitions from this one, so running out of memory ends the recording too.
    if (!chunk || chunk->records.failed) store->full = true;
    if (store->full) {
        cp_store_count_discarded(store, piece);
    } else {
        chunk->samples += piece->samples;
        chunk->markers += piece->markers;
        store->totals.unreleased_bytes += size;
    }
    if (piece->ends_chunk || store->full) cp_store_release(store, stream, now);
    while (store->policy == CP_POLICY_RING && store->oldest && !has_room(store, 0)) destroy_oldest(store, true);
    return !store->full;
}

void cp_store_release(cp_store *store, uint64_t stream, uint64_t now) {
    cp_chunk **link = find_in_use(store, stream), *chunk = *link;
    if (!chunk) return;
    *link = chunk->next;
    uint8_t *trimmed = realloc(chunk->records.data, chunk->records.size + 1);
    if (trimmed) chunk->records.data = trimmed, chunk->records.capacity = chunk->records.size + 1;
    chunk->next = NULL;
    chunk->done = now;
    *(store->oldest ? &store->newest->next : &store->oldest) = chunk;
    store->newest = chunk;
    store->totals.unreleased_bytes -= footprint(chunk);
    store->totals.released_bytes += footprint(chunk);
    store->totals.released_chunks++;
    note_change(store);
}

void cp_store_destroy(cp_store *store, uint64_t time, bool missed) {
    while (store->oldest && store->oldest->done <= time) destroy_oldest(store, missed);
}

void cp_store_free(cp_store *store) {
    cp_store_destroy(store, UINT64_MAX, false);
    for (cp_chunk *chunk; (chunk = store->in_use);) {
        store->in_use = chunk->next;
        free_chunk(chunk);
    }
}
