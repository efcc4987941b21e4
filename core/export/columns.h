// Tables in JSON, as an object with an array for each column.
#pragma once
#include "base/json.h"
#include "export/writer.h"

// Writes `"key":[...],` to a cp_writer. The statement appends the cell of row `i`.
#define CP_JSON_COLUMN(writer, key, rows, ...)                                                                         \
    do {                                                                                                               \
        cp_json_raw(&(writer)->bytes, "\"" key "\":[");                                                                \
        for (size_t i = 0; i < (rows); i++) {                                                                          \
            if (i) cp_json_raw(&(writer)->bytes, ",");                                                                 \
            __VA_ARGS__;                                                                                               \
            cp_writer_drain(writer);                                                                                   \
        }                                                                                                              \
        cp_json_raw(&(writer)->bytes, "],");                                                                           \
    } while (0)

// Closes an object of such columns.
static inline void cp_json_end_table(cp_bytes *out, size_t rows) {
    cp_json_int(out, "\"length\":", (int64_t)rows);
    cp_json_raw(out, "}");
}
