// A .cprof file: the version as one byte, "cprof\r\n", then segments. A segment is one zstd frame, with its content
// size and checksum, that holds whole records.
#pragma once
#include "base/bytes.h"
#include "cprof.h"

enum {
    CP_FILE_VERSION = 1,
    CP_SEGMENT_TARGET = 1 << 20, // writers end a segment once its records reach this size
    CP_SEGMENT_LIMIT = 64 << 20,
};

void cp_file_write_header(cp_bytes *file);
// Moves `records` into a segment at the end of `file`.
void cp_file_write_segment(cp_bytes *file, cp_bytes *records);

// Moves records from the front of `records`, up to CP_SEGMENT_TARGET, into a segment at the end of `file`.
void cp_file_write_some(cp_bytes *file, cp_reader *records);

// Refuses a file that is not ours, or is newer. `name` is for the message.
cprof_status cp_file_read_header(cp_reader *file, const char *name);

typedef enum { CP_SEGMENT_READ, CP_SEGMENT_NO_MORE, CP_SEGMENT_TRUNCATED, CP_SEGMENT_DAMAGED } cp_segment_result;
// Replaces `records` by the next segment's. Running out of memory fails `records`.
cp_segment_result cp_file_read_segment(cp_reader *file, cp_bytes *records);
