// The rows of a SAMPLES record, in microseconds, each relative to the row before it in the record (zeros at first).
//
//   head | thread, if head & 16 | page, if head & 32 | wall - last wall | time - last time - wall | wall - cpu | stack
//
// All are varints, the three differences zigzagged. The head has the state in bits 0-1 and the GIL in bits 2-3.
#pragma once
#include "base/bytes.h"

typedef enum { CP_STATE_RUNNING, CP_STATE_WAITING, CP_STATE_UNSAMPLED } cp_sample_state;
typedef enum { CP_GIL_UNNEEDED, CP_GIL_HOLDING, CP_GIL_WAITING } cp_gil_state;

// A thread's rows ascend in time. One row may stand for a long wait, which then ends at `time`.
typedef struct {
    uint64_t time, wall, cpu;
    uint64_t thread, stack;
    uint64_t page; // the id of a page's span, or 0
    cp_sample_state state;
    cp_gil_state gil;
} cp_sample_row;

enum { CP_ROW_THREAD = 16, CP_ROW_PAGE = 32 };

static inline void cp_sample_row_write(cp_bytes *rows, cp_sample_row *last, const cp_sample_row *row) {
    uint8_t *start = cp_bytes_room(rows, 7 * CP_VARINT_MAX), *at = start;
    if (!at) return;
    bool thread = row->thread != last->thread, page = row->page != last->page;
    *at++ = (uint8_t)(row->state | row->gil << 2 | (thread ? CP_ROW_THREAD : 0) | (page ? CP_ROW_PAGE : 0));
    if (thread) at = cp_varint_put(at, row->thread);
    if (page) at = cp_varint_put(at, row->page);
    at = cp_varint_put(at, cp_zigzag((int64_t)(row->wall - last->wall)));
    at = cp_varint_put(at, cp_zigzag((int64_t)(row->time - last->time - row->wall)));
    at = cp_varint_put(at, cp_zigzag((int64_t)(row->wall - row->cpu)));
    at = cp_varint_put(at, row->stack);
    rows->size += (size_t)(at - start);
    *last = *row;
}

// Replaces `row` by the next one. False at the end, or when the reader failed.
static inline bool cp_sample_row_read(cp_reader *rows, cp_sample_row *row) {
    if (!cp_reader_left(rows)) return false;
    uint64_t head = cp_reader_varint(rows);
    row->state = (cp_sample_state)(head & 3);
    row->gil = (cp_gil_state)(head >> 2 & 3);
    if (head & CP_ROW_THREAD) row->thread = cp_reader_varint(rows);
    if (head & CP_ROW_PAGE) row->page = cp_reader_varint(rows);
    row->wall += (uint64_t)cp_unzigzag(cp_reader_varint(rows));
    row->time += (uint64_t)cp_unzigzag(cp_reader_varint(rows)) + row->wall;
    row->cpu = row->wall - (uint64_t)cp_unzigzag(cp_reader_varint(rows));
    row->stack = cp_reader_varint(rows);
    if (head > 63 || row->state > CP_STATE_UNSAMPLED || row->gil > CP_GIL_WAITING) cp_reader_fail(rows);
    return !rows->failed;
}
