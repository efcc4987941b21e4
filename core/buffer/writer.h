// Per-thread writers. A thread appends marker entries to a small chunk of its own, with no lock, and the recorder
// empties the chunks behind it. They are shared memory, so a controller can empty them if the process dies first.
#pragma once
#include "base/bytes.h"
#include "buffer/pool.h"
#include "cprof.h"
#include "platform/platform.h"

enum { CP_WRITER_CHUNKS = 4096, CP_WRITER_CHUNK_SIZE = 16 << 10, CP_WRITER_HEADER_SIZE = 128 };

typedef struct {
    _Atomic uint32_t written; // by its thread
    _Atomic uint32_t sealed;  // its thread has moved on
    // By the recorder. What it read last, from `read_before`, may not have left the process yet. All that it reads from
    // all chunks is counted in bytes, and in that part an entry's position in the count is `origin` plus its offset.
    _Atomic uint32_t read, read_before;
    _Atomic uint64_t origin;
    bool spent; // sealed and read, and kept until that has been sent
    int64_t tid;
    char thread_name[CP_OS_NAME_SIZE]; // for a thread that ends before the recorder sees it
    _Alignas(CP_WRITER_HEADER_SIZE) uint8_t entries[CP_WRITER_CHUNK_SIZE - CP_WRITER_HEADER_SIZE];
} cp_writer_chunk;

typedef struct {
    cp_pool pool;
    _Atomic uint64_t dropped;   // entries that found no room
    _Atomic uint64_t forgotten; // the position up to which entries may no longer be found in the chunks
    _Alignas(4096) cp_writer_chunk chunks[CP_WRITER_CHUNKS];
} cp_writer_memory;

// What a thread keeps for its markers.
typedef struct {
    cp_writer_chunk *chunk;
    _Atomic uint64_t page;
    cprof_span *spare_spans;
    size_t spare_span_count;
    int64_t tid;
    unsigned introduced_to;
    bool registered; // it chose its name
    char name[CPROF_MAX_NAME];
} cp_thread_writer;

extern _Thread_local cp_thread_writer *cp_this_writer __attribute__((tls_model("initial-exec")));

cp_thread_writer *cp_thread_writer_create(void);
// The calling thread's, made on first use; NULL when memory ran out.
static inline cp_thread_writer *cp_thread_writer_get(void) {
    return cp_this_writer ? cp_this_writer : cp_thread_writer_create();
}
// Safe in a signal handler.
static inline uint64_t cp_current_page(void) {
    return cp_this_writer ? atomic_load_explicit(&cp_this_writer->page, memory_order_relaxed) : 0;
}

// A child has no chunks, and one made by clone or _Fork runs no handler that could tell it so. The system does, by
// wiping this page.
typedef struct {
    _Alignas(4096) cp_writer_memory *_Atomic memory;
} cp_writer_page;
extern cp_writer_page cp_writers;

uint8_t *cp_thread_writer_next_chunk(cp_thread_writer *writer);
// Room for an entry of up to `size` bytes, or NULL, which counts it as dropped. Follow it with cp_thread_writer_commit.
static inline uint8_t *cp_thread_writer_reserve(cp_thread_writer *writer, size_t size) {
    cp_writer_chunk *chunk = writer ? writer->chunk : NULL;
    if (!chunk || !atomic_load_explicit(&cp_writers.memory, memory_order_relaxed))
        return cp_thread_writer_next_chunk(writer);
    uint32_t written = atomic_load_explicit(&chunk->written, memory_order_relaxed);
    return written + size <= sizeof chunk->entries ? chunk->entries + written : cp_thread_writer_next_chunk(writer);
}
static inline void cp_thread_writer_commit(cp_thread_writer *writer, size_t size) {
    uint32_t written = atomic_load_explicit(&writer->chunk->written, memory_order_relaxed);
    atomic_store_explicit(&writer->chunk->written, written + (uint32_t)size, memory_order_release);
}

// Called with the writer of each thread that ends.
extern void (*_Atomic cp_thread_writer_ending)(cp_thread_writer *writer);

// ---- The recorder's side

// Makes the chunks, once in each process. Returns their id for cp_shared_attach, or -1.
int64_t cp_writers_open(void);
typedef void cp_entries_found(void *context, const cp_writer_chunk *chunk, cp_text entries);
// Hands on what was written since the last call, stopping after about `limit` bytes. True if it got through all.
// Unless the limit is SIZE_MAX, it passes over a chunk whose last entries have yet to be sent.
bool cp_writers_drain(size_t limit, cp_entries_found *found, void *context);
// How many bytes have been handed on, those being handed on included.
uint64_t cp_writers_position(void);
// Says that the entries up to that position have left the process, so that their chunks can be used again.
void cp_writers_note_sent(uint64_t position);
// Whether threads have filled enough chunks since the last drain for the next one to be due.
bool cp_writers_filling(void);
uint64_t cp_writers_take_dropped(void);
// What a dead process left unread, or read after the position `received`. False if some of that is gone. Its memory is
// not trusted, and neither should the entries be.
bool cp_writers_salvage(const cp_writer_memory *memory, uint64_t received, cp_entries_found *found, void *context);

uint64_t cp_thread_page(int64_t tid);
bool cp_thread_registered_name(int64_t tid, char name[CPROF_MAX_NAME]);
// Changes whenever a thread registers a name.
unsigned cp_thread_registrations(void);
