// Takes the markers that a dead process had not sent yet out of its shared memory.
#include "controller/peer.h"

typedef struct {
    cp_peer *peer;
    cp_archive *archive;
    cp_bytes records, selected;
    uint64_t count;
} rescue;

static void add_rescued(rescue *state) {
    if (state->count && !state->records.failed)
        cp_archive_add_piece(state->archive, state->peer->stream,
                             &(cp_piece){.markers = state->count, .records = cp_bytes_view(&state->records)});
    state->count = state->records.size = 0;
}

static void rescue_entries(void *pointer, const cp_writer_chunk *chunk, cp_text shared_entries) {
    rescue *state = pointer;
    cp_peer *peer = state->peer;
    uint64_t tid = (uint64_t)chunk->tid, id = cp_map_get(&peer->threads, tid);
    if (!id && *state->archive->options->threads) return; // under a filter, only threads that have passed it
    // A copy, in case the process is not as dead as it seems.
    char copy[sizeof chunk->entries];
    cp_reader entries =
        cp_reader_of((cp_text){memcpy(copy, shared_entries.data, shared_entries.size), shared_entries.size});
    cp_marker_entry parsed;
    state->selected.size = 0;
    for (const uint8_t *entry = entries.at; cp_marker_read(&entries, &parsed); entry = entries.at)
        state->count += cp_selection_take(&peer->selection, entry, &state->selected);
    if (!id) {
        cp_text name = {chunk->thread_name, strnlen(chunk->thread_name, sizeof chunk->thread_name)};
        uint64_t flags = chunk->tid == peer->credentials.pid ? CP_THREAD_MAIN : 0;
        cp_map_put(&peer->threads, tid, id = UINT64_C(1) << 40 | tid);
        cp_record_write(&state->records,
                        &(cp_record){CP_RECORD_THREAD, .thread = {id, tid, flags, peer->selection.since, 0, name}});
    }
    cp_record_write(&state->records, &(cp_record){CP_RECORD_MARKERS, .markers = {id, cp_bytes_view(&state->selected)}});
    if (state->records.size >= 1 << 20) add_rescued(state);
}

void cp_peer_rescue_markers(cp_peer *peer, cp_archive *archive) {
    rescue state = {peer, archive};
    cp_bytes_add(&state.records, peer->process.data, peer->process.size);
    if (!cp_writers_salvage(peer->writers, peer->markers_received, rescue_entries, &state))
        cp_archive_problem(archive, peer->credentials.pid, "%s ended before it had sent its last markers", peer->name);
    add_rescued(&state);
    archive->store.lost[CP_LOSS_MARKERS_DROPPED] += peer->writers->dropped;
    cp_bytes_free(&state.records);
    cp_bytes_free(&state.selected);
}
