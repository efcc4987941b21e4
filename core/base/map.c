#include "base/map.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t cp_hash(uint64_t seed, const void *data, size_t size) { return XXH3_64bits_withSeed(data, size, seed); }

static bool grow(cp_map *map) {
    cp_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 32};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries) return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].value) *cp_map_entry_for(&larger, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = larger;
    return true;
}

bool cp_map_put(cp_map *map, uint64_t key, uint64_t value) {
    if (map->count * 3 >= map->capacity * 2 && !grow(map)) return false;
    cp_map_entry *entry = cp_map_entry_for(map, key);
    map->count += !entry->value;
    *entry = (cp_map_entry){key, value};
    return true;
}

void cp_map_remove(cp_map *map, uint64_t key) {
    if (!cp_map_get(map, key)) return;
    size_t mask = map->capacity - 1, at = (size_t)(cp_map_entry_for(map, key) - map->entries);
    map->entries[at].value = 0;
    map->count--;
    // The rest of the cluster may have been reached only through the removed entry.
    for (at = (at + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        cp_map_entry moved = map->entries[at];
        map->entries[at].value = 0;
        *cp_map_entry_for(map, moved.key) = moved;
    }
}

void cp_map_free(cp_map *map) {
    free(map->entries);
    *map = (cp_map){0};
}

void cp_map_free_with_values(cp_map *map) {
    for (size_t i = 0; i < map->capacity; i++) free((void *)(uintptr_t)map->entries[i].value);
    cp_map_free(map);
}
