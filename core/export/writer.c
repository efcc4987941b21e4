#include "export/writer.h"

#include "base/error.h"

#include <stdlib.h>
#include <zlib.h>

enum { GZIP_WINDOW = 15 + 16, GZIP_MEMORY = 8 };

cprof_status cp_writer_open(cp_writer *writer, const char *path, cp_bytes *memory, bool gzip) {
    *writer = (cp_writer){.memory = memory};
    if (!memory) CP_TRY(cp_output_open(&writer->file, path));
    if (!gzip) return CPROF_OK;
    writer->gzip = calloc(1, sizeof *writer->gzip);
    if (writer->gzip &&
        deflateInit2(writer->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY, Z_DEFAULT_STRATEGY) == Z_OK)
        return CPROF_OK;
    return cp_writer_close(writer, cp_out_of_memory());
}

static void deliver(cp_writer *writer, const void *data, size_t size) {
    if (writer->status != CPROF_OK) return;
    if (writer->memory) {
        cp_bytes_add(writer->memory, data, size);
        if (writer->memory->failed) writer->status = cp_out_of_memory();
    } else {
        writer->status = cp_output_write(&writer->file, data, size);
    }
}

static void deliver_gzipped(cp_writer *writer, bool last) {
    z_stream *gzip = writer->gzip;
    uint8_t block[16384];
    size_t left = writer->bytes.size;
    gzip->next_in = writer->bytes.data;
    do {
        gzip->avail_in = (uInt)CP_MIN(left, CP_WRITER_BLOCK);
        left -= gzip->avail_in;
        do {
            gzip->next_out = block;
            gzip->avail_out = sizeof block;
            deflate(gzip, last && !left ? Z_FINISH : Z_NO_FLUSH);
            deliver(writer, block, sizeof block - gzip->avail_out);
        } while (!gzip->avail_out);
    } while (left);
}

static void pass_on(cp_writer *writer, bool last) {
    if (writer->status == CPROF_OK && writer->bytes.failed) writer->status = cp_out_of_memory();
    if (writer->status == CPROF_OK && writer->gzip) deliver_gzipped(writer, last);
    if (!writer->gzip) deliver(writer, writer->bytes.data, writer->bytes.size);
    writer->bytes.size = 0;
}

void cp_writer_flush(cp_writer *writer) { pass_on(writer, false); }

cprof_status cp_writer_close(cp_writer *writer, cprof_status status) {
    if (status != CPROF_OK) writer->status = status;
    pass_on(writer, true);
    if (writer->gzip) deflateEnd(writer->gzip);
    free(writer->gzip);
    cp_bytes_free(&writer->bytes);
    if (writer->memory) return writer->status;
    if (writer->status == CPROF_OK) return cp_output_commit(&writer->file);
    cp_output_abandon(&writer->file);
    return writer->status;
}
