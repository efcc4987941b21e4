// Writes one session's stream in one process. Each chunk defines the threads, frames and stacks that it uses.
#pragma once
#include "protocol/protocol.h"
#include "sampler/sampler.h"
#include "trace/collector.h"

typedef struct {
    cp_channel *channel;
    bool native;
    cp_bytes process; // the record that opens each chunk

    uint64_t chunk_start; // 0 between chunks
    size_t chunk_sent;
    cp_map threads, modules, functions, frames, nodes, stacks; // what this chunk has defined
    size_t marker_types;

    // The piece being built. Its stacks and rows follow all its other records.
    cp_bytes records, stack_rows, sample_rows, call_rows;
    uint64_t calls_thread; // whose call_rows are
    cp_sample_row last_row;
    uint64_t samples, markers, position;
    bool urgent; // it names a new module, whose file the controller should open before it can be deleted
} cp_encoder;

void cp_encoder_open(cp_encoder *encoder, cp_channel *channel, bool native);
void cp_encoder_close(cp_encoder *encoder);

void cp_encoder_sample(cp_encoder *encoder, const cp_sample *sample);
void cp_encoder_calls(cp_encoder *encoder, const cp_traced_calls *calls);
void cp_encoder_thread_changed(cp_encoder *encoder, const cp_thread_info *thread);
// `count` of the entries are markers that count as lost if this chunk is.
void cp_encoder_markers(cp_encoder *encoder, const cp_thread_info *thread, cp_text entries, uint64_t count);
void cp_encoder_marker_stack(cp_encoder *encoder, const cp_thread_info *thread, uint64_t time, const cp_stack *stack);
// Queues the piece. `record`, which may be NULL, holds for all that came before it, as SWITCH and PROGRESS do.
void cp_encoder_close_piece(cp_encoder *encoder, const cp_record *record);
void cp_encoder_end_chunk(cp_encoder *encoder);
size_t cp_encoder_chunk_size(const cp_encoder *encoder);
