// A session's chunks, from all its processes, under one memory limit.
// A chunk is in use while its stream adds to it, then released, and destroyed when read or when the room is needed.
#pragma once
#include "base/bytes.h"
#include "cprof.h"
#include "format/records.h"

typedef enum { CP_POLICY_RING, CP_POLICY_DISCARD } cp_policy;

// Whole records of one stream, and how many samples and markers they hold.
typedef struct {
    uint64_t ends_chunk, samples, markers;
    cp_text records;
    uint64_t position; // of the threads' chunks, up to which this piece and those before it have the entries
} cp_piece;

typedef struct cp_chunk {
    struct cp_chunk *next;
    uint64_t stream;
    uint64_t done; // when it was released
    uint64_t samples, markers;
    cp_bytes records;
} cp_chunk;

typedef struct {
    uint64_t limit;
    cp_policy policy;

    cp_chunk *in_use;
    cp_chunk *oldest, *newest; // the released ones, in the order of their release
    cprof_chunk_update totals;
    uint64_t changes; // counts releases and destructions
    bool full;        // the discard policy refuses everything from now on
    uint64_t lost[CP_LOSS_KINDS];
} cp_store;

// False if the piece was refused, and counted as lost. Only released chunks make room, so the limit is soft.
bool cp_store_add(cp_store *store, uint64_t stream, const cp_piece *piece, uint64_t now);
void cp_store_count_discarded(cp_store *store, const cp_piece *piece);
// Releases the stream's chunk in use, if it has one.
void cp_store_release(cp_store *store, uint64_t stream, uint64_t now);
// Destroys the released chunks done at or before `time`, and counts them as overwritten if they are `missed`.
void cp_store_destroy(cp_store *store, uint64_t time, bool missed);
void cp_store_free(cp_store *store);
