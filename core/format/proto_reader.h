// Reading protobuf messages field by field.
#pragma once
#include "base/bytes.h"

// The tags of a varint field, and of a message, string or bytes.
#define CP_PROTO_NUMBER(field) ((field) << 3)
#define CP_PROTO_NESTED(field) ((field) << 3 | 2)

typedef struct {
    cp_reader reader;
    bool *malformed; // shared with the messages around it
    uint64_t tag, number;
    cp_text bytes;
} cp_proto_reader;

static inline cp_proto_reader cp_proto_open(cp_text bytes, bool *malformed) {
    return (cp_proto_reader){cp_reader_of(bytes), malformed};
}
static inline cp_proto_reader cp_proto_open_nested(const cp_proto_reader *outer) {
    return cp_proto_open(outer->bytes, outer->malformed);
}

static inline bool cp_proto_next(cp_proto_reader *in) {
    enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };
    if (!cp_reader_left(&in->reader)) return false;
    in->tag = cp_reader_varint(&in->reader);
    unsigned wire = in->tag & 7;
    if (wire == VARINT) in->number = cp_reader_varint(&in->reader);
    if (wire == BYTES) in->bytes = cp_reader_text(&in->reader);
    if (wire == FIXED64 || wire == FIXED32) cp_reader_take(&in->reader, wire == FIXED64 ? 8 : 4);
    if (in->tag < 8 || (wire > BYTES && wire != FIXED32)) cp_reader_fail(&in->reader);
    *in->malformed |= in->reader.failed;
    return !in->reader.failed;
}
