#include "format/file.h"

#include "base/error.h"

#include <zstd.h>
#include <zstd_errors.h>

static const cp_text magic = {"cprof\r\n", 7};

void cp_file_write_header(cp_bytes *file) {
    cp_bytes_varint(file, CP_FILE_VERSION);
    cp_bytes_add(file, magic.data, magic.size);
}

static void compress(cp_bytes *file, const void *records, size_t records_size) {
    if (!records_size) return;
    size_t bound = ZSTD_compressBound(records_size);
    uint8_t *at = cp_bytes_room(file, bound);
    ZSTD_CCtx *context = at ? ZSTD_createCCtx() : NULL;
    size_t size = SIZE_MAX;
    if (context) {
        ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
        ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
        size = ZSTD_compress2(context, at, bound, records, records_size);
        ZSTD_freeCCtx(context);
    }
    if (ZSTD_isError(size))
        file->failed = true;
    else
        file->size += size;
}

void cp_file_write_segment(cp_bytes *file, cp_bytes *records) {
    if (records->failed) file->failed = true;
    compress(file, records->data, records->size);
    records->size = 0;
}

void cp_file_write_some(cp_bytes *file, cp_reader *records) {
    const uint8_t *start = records->at;
    while (cp_reader_left(records) && records->at - start < CP_SEGMENT_TARGET) {
        cp_reader_varint(records);
        cp_reader_text(records);
    }
    compress(file, start, (size_t)(records->at - start));
}

cprof_status cp_file_read_header(cp_reader *file, const char *name) {
    if (!cp_reader_left(file)) return cp_fail(CPROF_ERROR_FORMAT, "%s is empty", name);
    uint64_t version = cp_reader_fixed(file, 1);
    cp_text found = cp_reader_take(file, CP_MIN(magic.size, cp_reader_left(file)));
    if (version == CP_FILE_VERSION && found.size < magic.size && memcmp(found.data, magic.data, found.size) == 0)
        return cp_fail(CPROF_ERROR_FORMAT, "%s is truncated inside its header", name);
    if (!version || !cp_text_equal(found, magic)) return cp_fail(CPROF_ERROR_FORMAT, "%s is not a .cprof file", name);
    if (version > CP_FILE_VERSION)
        return cp_fail(CPROF_ERROR_FORMAT, "%s has format version %d, newer than this cprof's %d; upgrade cprof", name,
                       (int)version, CP_FILE_VERSION);
    return CPROF_OK;
}

cp_segment_result cp_file_read_segment(cp_reader *file, cp_bytes *records) {
    records->size = 0;
    if (!cp_reader_left(file)) return CP_SEGMENT_NO_MORE;
    size_t packed = ZSTD_findFrameCompressedSize(file->at, cp_reader_left(file));
    if (ZSTD_isError(packed))
        return ZSTD_getErrorCode(packed) == ZSTD_error_srcSize_wrong ? CP_SEGMENT_TRUNCATED : CP_SEGMENT_DAMAGED;
    cp_text frame = cp_reader_take(file, packed);
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.size);
    uint8_t *at = size <= CP_SEGMENT_LIMIT ? cp_bytes_room(records, size) : NULL;
    if (!at || ZSTD_decompress(at, size, frame.data, frame.size) != size) return CP_SEGMENT_DAMAGED;
    records->size = size;
    return CP_SEGMENT_READ;
}
