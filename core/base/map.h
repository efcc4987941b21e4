// Hashing, and a table from 64-bit keys to 64-bit values. A zeroed cp_map is empty.
#pragma once
#include "base/bytes.h"

// Both are safe in a signal handler. Chain them by passing one result as the next `seed`.
uint64_t cp_hash(uint64_t seed, const void *data, size_t size);
static inline uint64_t cp_mix(uint64_t seed, uint64_t value) {
    uint64_t mixed = (seed * 0x9e3779b97f4a7c15 + value + 1) * 0xd6e8feb86659fd93;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
    return mixed ^ mixed >> 32;
}

typedef struct {
    uint64_t key, value; // a value of 0 means that the entry is empty
} cp_map_entry;

typedef struct {
    cp_map_entry *entries;
    size_t count, capacity; // the capacity is 0 or a power of two
} cp_map;

static inline cp_map_entry *cp_map_entry_for(const cp_map *map, uint64_t key) {
    size_t mask = map->capacity - 1, at = cp_mix(0, key) & mask;
    while (map->entries[at].value && map->entries[at].key != key) at = (at + 1) & mask;
    return &map->entries[at];
}
// 0 when absent.
static inline uint64_t cp_map_get(const cp_map *map, uint64_t key) {
    return map->capacity ? cp_map_entry_for(map, key)->value : 0;
}
// `value` is not 0. False when memory ran out.
bool cp_map_put(cp_map *map, uint64_t key, uint64_t value);
void cp_map_remove(cp_map *map, uint64_t key);
void cp_map_free(cp_map *map);
// For a map whose values came from malloc.
void cp_map_free_with_values(cp_map *map);

static inline void *cp_map_pointer(const cp_map *map, uint64_t key) { return (void *)(uintptr_t)cp_map_get(map, key); }
