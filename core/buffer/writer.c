#include "buffer/writer.h"

#include "base/error.h"
#include "base/map.h"
#include "format/markers.h"
#include "platform/pages.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(sizeof(cp_writer_chunk) == CP_WRITER_CHUNK_SIZE, "chunks are whole pages");
_Static_assert(CP_MARKER_MAX_SIZE <= CP_WRITER_CHUNK_SIZE - CP_WRITER_HEADER_SIZE, "any marker fits a chunk");

_Thread_local cp_thread_writer *cp_this_writer;
void (*_Atomic cp_thread_writer_ending)(cp_thread_writer *writer);

cp_writer_page cp_writers;
static int64_t memory_id;
static _Atomic uint64_t dropped_without_memory;
static atomic_uint claimed_since_drain;

// The recorder's. Positions only grow, in a forked child too.
static uint64_t read_to, sent_to;
static uint16_t spent_slots[CP_WRITER_CHUNKS]; // a ring, oldest first
static size_t first_spent, spent_count;

static pthread_key_t writer_key;
static pthread_mutex_t writers_lock = PTHREAD_MUTEX_INITIALIZER;
static cp_map writers; // by tid
static atomic_uint registrations;

static void seal(cp_thread_writer *writer) {
    if (writer->chunk && cp_writers.memory) atomic_store_explicit(&writer->chunk->sealed, true, memory_order_release);
    writer->chunk = NULL;
}

static void list_writer(cp_thread_writer *writer) {
    writer->tid = cp_thread_id();
    pthread_mutex_lock(&writers_lock);
    cp_map_put(&writers, (uint64_t)writer->tid, (uintptr_t)writer);
    pthread_mutex_unlock(&writers_lock);
}

cp_thread_writer *cp_thread_writer_create(void) {
    cp_thread_writer *writer = calloc(1, sizeof *writer);
    if (!writer) return NULL;
    pthread_getname_np(pthread_self(), writer->name, sizeof writer->name);
    pthread_setspecific(writer_key, writer);
    list_writer(writer);
    return cp_this_writer = writer;
}

static void destroy_writer(void *pointer) {
    cp_thread_writer *writer = pointer;
    cp_this_writer = NULL;
    if (cp_thread_writer_ending) cp_thread_writer_ending(writer);
    seal(writer);
    pthread_mutex_lock(&writers_lock);
    cp_map_remove(&writers, (uint64_t)writer->tid);
    pthread_mutex_unlock(&writers_lock);
    free(writer);
}

// The chunks stay with the parent, and so do the other threads.
static void after_fork_in_child(void) {
    pthread_mutex_init(&writers_lock, NULL);
    writers = (cp_map){0};
    cp_writers.memory = NULL;
    dropped_without_memory = 0;
    if (!cp_this_writer) return;
    cp_this_writer->chunk = NULL;
    list_writer(cp_this_writer);
}

__attribute__((constructor(102))) static void set_up(void) {
    cp_wipe_on_fork(&cp_writers, sizeof cp_writers);
    pthread_key_create(&writer_key, destroy_writer);
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

uint8_t *cp_thread_writer_next_chunk(cp_thread_writer *writer) {
    cp_writer_memory *shared = cp_writers.memory;
    size_t slot;
    if (writer) seal(writer);
    if (!writer || !shared || !cp_pool_claim(&shared->pool, CP_WRITER_CHUNKS, &slot)) {
        atomic_fetch_add_explicit(shared ? &shared->dropped : &dropped_without_memory, 1, memory_order_relaxed);
        return NULL;
    }
    cp_writer_chunk *chunk = writer->chunk = &shared->chunks[slot];
    claimed_since_drain++;
    chunk->tid = writer->tid;
    memcpy(chunk->thread_name, writer->name, sizeof chunk->thread_name - 1);
    return chunk->entries;
}

int64_t cp_writers_open(void) {
    if (cp_writers.memory) return memory_id;
    first_spent = spent_count = 0; // a parent's
    cp_writers.memory = cp_shared_create(sizeof *cp_writers.memory, &memory_id);
    return memory_id;
}

static uint64_t last_read_position(const cp_writer_chunk *chunk) {
    return chunk->read ? chunk->origin + chunk->read : 0;
}

static void forget_last_read(const cp_writer_chunk *chunk) {
    if (last_read_position(chunk) > cp_writers.memory->forgotten)
        cp_writers.memory->forgotten = last_read_position(chunk);
}

static void recycle(size_t slot) {
    enum { KEPT_RESIDENT = 256 };
    cp_writer_chunk *chunk = &cp_writers.memory->chunks[slot];
    forget_last_read(chunk);
    chunk->written = 0;
    chunk->spent = false;
    chunk->sealed = false;
    chunk->read = 0;
    chunk->read_before = 0;
    if (slot >= KEPT_RESIDENT) cp_discard_memory(chunk, sizeof *chunk);
    cp_pool_release(&cp_writers.memory->pool, slot);
}

uint64_t cp_writers_position(void) { return read_to; }

void cp_writers_note_sent(uint64_t position) {
    sent_to = position;
    for (; spent_count && last_read_position(&cp_writers.memory->chunks[spent_slots[first_spent]]) <= position;
         spent_count--) {
        recycle(spent_slots[first_spent]);
        first_spent = (first_spent + 1) % CP_WRITER_CHUNKS;
    }
    if (!spent_count) first_spent = 0; // so that few of the ring's pages are touched
}

// In this order, so that a death between any two steps leaves no entry to be salvaged twice, or lost unnoticed.
static cp_text read_up_to(cp_writer_chunk *chunk, uint32_t written) {
    uint32_t read = chunk->read;
    forget_last_read(chunk);
    chunk->read_before = read;
    chunk->origin = read_to - read;
    chunk->read = written;
    read_to += written - read;
    return (cp_text){(const char *)chunk->entries + read, written - read};
}

bool cp_writers_drain(size_t limit, cp_entries_found *found, void *context) {
    static size_t resume_at; // so that the last chunks get their turn when the limit is reached again and again
    claimed_since_drain = 0;
    uint64_t start = read_to;
    size_t slot = limit == SIZE_MAX ? 0 : resume_at;
    for (; cp_writers.memory &&
           (slot = cp_pool_next_taken(&cp_writers.memory->pool, CP_WRITER_CHUNKS, slot)) < CP_WRITER_CHUNKS;
         slot++) {
        if (read_to - start >= limit) return resume_at = slot, false;
        cp_writer_chunk *chunk = &cp_writers.memory->chunks[slot];
        if (chunk->spent || (limit != SIZE_MAX && last_read_position(chunk) > sent_to)) continue;
        chunk->spent = chunk->sealed;
        uint32_t written = chunk->written;
        if (written > chunk->read) found(context, chunk, read_up_to(chunk, written));
        if (chunk->spent) spent_slots[(first_spent + spent_count++) % CP_WRITER_CHUNKS] = (uint16_t)slot;
    }
    bool from_the_start = limit == SIZE_MAX || resume_at == 0;
    resume_at = 0;
    return from_the_start;
}

bool cp_writers_filling(void) { return claimed_since_drain >= 8; }

uint64_t cp_writers_take_dropped(void) {
    return atomic_exchange(&dropped_without_memory, 0) +
           (cp_writers.memory ? atomic_exchange(&cp_writers.memory->dropped, 0) : 0);
}

bool cp_writers_salvage(const cp_writer_memory *left, uint64_t received, cp_entries_found *found, void *context) {
    for (size_t slot = 0; (slot = cp_pool_next_taken(&left->pool, CP_WRITER_CHUNKS, slot)) < CP_WRITER_CHUNKS; slot++) {
        const cp_writer_chunk *chunk = &left->chunks[slot];
        uint64_t written = chunk->written, read = chunk->read, before = chunk->read_before, end = chunk->origin + read;
        if (end > received && before < read) read -= CP_MIN(end - received, read - before);
        if (read < written && written <= sizeof chunk->entries)
            found(context, chunk, (cp_text){(const char *)chunk->entries + read, written - read});
    }
    return left->forgotten <= received;
}

uint64_t cp_thread_page(int64_t tid) {
    pthread_mutex_lock(&writers_lock);
    const cp_thread_writer *writer = cp_map_pointer(&writers, (uint64_t)tid);
    uint64_t page = writer ? writer->page : 0;
    pthread_mutex_unlock(&writers_lock);
    return page;
}

bool cp_thread_registered_name(int64_t tid, char name[CPROF_MAX_NAME]) {
    pthread_mutex_lock(&writers_lock);
    const cp_thread_writer *writer = cp_map_pointer(&writers, (uint64_t)tid);
    bool registered = writer && writer->registered;
    if (registered) memcpy(name, writer->name, CPROF_MAX_NAME);
    pthread_mutex_unlock(&writers_lock);
    return registered;
}

unsigned cp_thread_registrations(void) { return registrations; }

cprof_status cprof_thread_register(const char *name) {
    if (!name || !*name) return cp_fail(CPROF_ERROR_ARGUMENT, "a thread's name must not be empty");
    cp_thread_writer *writer = cp_thread_writer_get();
    if (!writer) return cp_out_of_memory();
    seal(writer); // the next chunk carries the new name
    pthread_mutex_lock(&writers_lock);
    snprintf(writer->name, sizeof writer->name, "%s", name);
    writer->registered = true;
    pthread_mutex_unlock(&writers_lock);
    registrations++;
    return CPROF_OK;
}

cprof_status cprof_thread_cpu_time_ns(int64_t thread_id, uint64_t *cpu_ns) {
    CP_REQUIRE(cpu_ns);
    if (cp_thread_cpu_time(thread_id ? thread_id : cp_thread_id(), cpu_ns)) return CPROF_OK;
    return cp_fail(CPROF_ERROR_UNSUPPORTED, "no CPU time is available for thread %lld", (long long)thread_id);
}
