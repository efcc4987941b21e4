// Text views, growing byte buffers, bounded readers and growing arrays.
// A buffer or reader that fails stays failed and does nothing more, so callers check once at the end.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CP_COUNT(array) (sizeof(array) / sizeof *(array))
#define CP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CP_MAX(a, b) ((a) > (b) ? (a) : (b))

// Borrowed bytes, with no NUL at the end.
typedef struct {
    const char *data;
    size_t size;
} cp_text;

static inline cp_text cp_text_of(const char *string) { return (cp_text){string, string ? strlen(string) : 0}; }
static inline bool cp_text_equal(cp_text a, cp_text b) {
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

typedef struct {
    uint8_t *data;
    size_t size, capacity;
    bool failed; // memory ran out
} cp_bytes;

enum { CP_VARINT_MAX = 10 };

static inline uint8_t *cp_varint_put(uint8_t *at, uint64_t value) {
    for (; value > 127; value >>= 7) *at++ = (uint8_t)(value | 128);
    *at++ = (uint8_t)value;
    return at;
}
static inline uint64_t cp_zigzag(int64_t value) { return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63); }
static inline int64_t cp_unzigzag(uint64_t value) { return (int64_t)((value >> 1) ^ -(value & 1)); }

bool cp_bytes_grow(cp_bytes *bytes, size_t more);
// Room for `more` bytes at the end, or NULL. The caller adds to `size` what it used.
static inline uint8_t *cp_bytes_room(cp_bytes *bytes, size_t more) {
    if (bytes->failed || (bytes->capacity - bytes->size <= more && !cp_bytes_grow(bytes, more))) return NULL;
    return bytes->data + bytes->size;
}
static inline void cp_bytes_add(cp_bytes *bytes, const void *data, size_t size) {
    uint8_t *at = size ? cp_bytes_room(bytes, size) : NULL;
    if (!at) return;
    memcpy(at, data, size);
    bytes->size += size;
}
static inline void cp_bytes_varint(cp_bytes *bytes, uint64_t value) {
    uint8_t *at = cp_bytes_room(bytes, CP_VARINT_MAX);
    if (at) bytes->size += (size_t)(cp_varint_put(at, value) - at);
}
// The size as a varint, then the bytes.
static inline void cp_bytes_text(cp_bytes *bytes, cp_text text) {
    cp_bytes_varint(bytes, text.size);
    cp_bytes_add(bytes, text.data, text.size);
}
static inline cp_text cp_bytes_view(const cp_bytes *bytes) { return (cp_text){(const char *)bytes->data, bytes->size}; }
// Leaves a NUL after `size`.
void cp_bytes_printf(cp_bytes *bytes, const char *format, ...) __attribute__((format(printf, 2, 3)));
void cp_bytes_drop_front(cp_bytes *bytes, size_t size);
void cp_bytes_free(cp_bytes *bytes);

typedef struct {
    const uint8_t *at, *end;
    bool failed; // a read went past the end; reads now give zeros
} cp_reader;

static inline cp_reader cp_reader_of(cp_text text) {
    const uint8_t *start = (const uint8_t *)text.data;
    return (cp_reader){start, text.size ? start + text.size : start, false};
}
static inline size_t cp_reader_left(const cp_reader *reader) { return (size_t)(reader->end - reader->at); }
static inline void cp_reader_fail(cp_reader *reader) { *reader = (cp_reader){reader->end, reader->end, true}; }
static inline uint64_t cp_reader_varint(cp_reader *reader) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        uint8_t byte = *reader->at++;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return value;
    }
    cp_reader_fail(reader);
    return 0;
}
static inline cp_text cp_reader_take(cp_reader *reader, uint64_t size) {
    if (size > cp_reader_left(reader)) cp_reader_fail(reader);
    if (reader->failed || !size) return (cp_text){"", 0};
    reader->at += size;
    return (cp_text){(const char *)reader->at - size, size};
}
static inline cp_text cp_reader_text(cp_reader *reader) { return cp_reader_take(reader, cp_reader_varint(reader)); }
// A little-endian integer of up to 8 bytes.
static inline uint64_t cp_reader_fixed(cp_reader *reader, size_t size) {
    uint64_t value = 0;
    cp_text bytes = cp_reader_take(reader, size);
    if (bytes.size == size) memcpy(&value, bytes.data, size);
    return value;
}

#define CP_ARRAY(type)                                                                                                 \
    struct {                                                                                                           \
        __typeof__(type) *items;                                                                                       \
        size_t count, capacity;                                                                                        \
    }
bool cp_array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size);
// False when memory ran out. `array` is a pointer, and is evaluated more than once.
#define CP_RESERVE(array, needed)                                                                                      \
    ((needed) <= (array)->capacity ||                                                                                  \
     cp_array_grow(&(array)->items, &(array)->capacity, (needed), sizeof *(array)->items))
#define CP_PUSH(array, ...)                                                                                            \
    (CP_RESERVE(array, (array)->count + 1) && ((array)->items[(array)->count] = (__VA_ARGS__), ++(array)->count))
