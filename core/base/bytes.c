#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool cp_array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size) {
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    size_t wanted = CP_MAX(needed, *capacity + *capacity / 2 + 16);
    items = reallocarray(items, wanted, item_size);
    if (!items) return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return true;
}

bool cp_bytes_grow(cp_bytes *bytes, size_t more) {
    if (more >= SIZE_MAX - bytes->size || !cp_array_grow(&bytes->data, &bytes->capacity, bytes->size + more + 1, 1))
        bytes->failed = true;
    return !bytes->failed;
}

void cp_bytes_printf(cp_bytes *bytes, const char *format, ...) {
    for (size_t wanted = 128; cp_bytes_room(bytes, wanted);) {
        size_t room = bytes->capacity - bytes->size;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf((char *)bytes->data + bytes->size, room, format, arguments);
        va_end(arguments);
        wanted = (size_t)CP_MAX(length, 0);
        if (wanted < room) {
            bytes->size += wanted;
            return;
        }
    }
}

void cp_bytes_drop_front(cp_bytes *bytes, size_t size) {
    bytes->size -= size;
    if (size && bytes->size) memmove(bytes->data, bytes->data + size, bytes->size);
}

void cp_bytes_free(cp_bytes *bytes) {
    free(bytes->data);
    *bytes = (cp_bytes){0};
}
