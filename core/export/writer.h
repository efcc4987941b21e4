// Where an export's bytes go: a file or memory, plain or gzipped.
// A format appends to `bytes` and calls cp_writer_drain between records. A writer that fails stays failed and drops
// what it is given, so formats need not check.
#pragma once
#include "base/output.h"

enum { CP_WRITER_BLOCK = 1 << 17 };

typedef struct {
    cp_bytes bytes; // not yet passed on
    cp_bytes *memory;
    cp_output file; // used when `memory` is NULL
    struct z_stream_s *gzip;
    cprof_status status;
} cp_writer;

// Writes to `path`, or appends to `memory` if that is not NULL.
cprof_status cp_writer_open(cp_writer *writer, const char *path, cp_bytes *memory, bool gzip);
void cp_writer_flush(cp_writer *writer);
static inline void cp_writer_drain(cp_writer *writer) {
    if (writer->bytes.size >= CP_WRITER_BLOCK) cp_writer_flush(writer);
}
// Keeps the file only if `status` and all the writing were fine. Returns the first failure.
cprof_status cp_writer_close(cp_writer *writer, cprof_status status);
