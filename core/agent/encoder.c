#include "agent/encoder.h"

#include "base/values.h"
#include "marker/types.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

// What a user would call the process: its script or module rather than its interpreter.
static cp_text short_name(const cp_bytes *arguments) {
    const char *word = (const char *)arguments->data, *end = word + arguments->size;
    if (!arguments->size) return cp_text_of(program_invocation_short_name);
    const char *name = basename(word);
    bool interpreter = !strncmp(name, "python", 6) || !strncmp(name, "lua", 3);
    while (interpreter && (word += strlen(word) + 1) < end) {
        if (!strcmp(word, "-c") || !strcmp(word, "-e")) break;
        if (*word != '-') return cp_text_of(basename(word));
        if (word[1] && strchr("WXl", word[1]) && !word[2]) word += strlen(word) + 1; // these take a value
        if (word >= end) break;
    }
    return cp_text_of(name);
}

static void describe_process(cp_bytes *record) {
    cp_process_info info;
    cp_process_inspect(getpid(), &info);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    cp_bytes arguments = {0}, command = {0};
    cp_process_arguments(getpid(), &arguments);
    cp_bytes_add(&command, arguments.data, CP_MIN(arguments.size - (arguments.size > 0), 1024));
    for (size_t i = 0; i < command.size; i++)
        if (!command.data[i]) command.data[i] = ' ';
    char *folder = getcwd(NULL, 0);
    cp_text name = short_name(&arguments);
    name.size = CP_MIN(name.size, CPROF_MAX_NAME);
    cp_record_write(record, &(cp_record){CP_RECORD_PROCESS, .process = {(uint64_t)getpid(), (uint64_t)getppid(),
                                                                        info.birth, cp_now(), cp_text_of(host), name,
                                                                        cp_bytes_view(&command), cp_text_of(folder)}});
    free(folder);
    cp_bytes_free(&arguments);
    cp_bytes_free(&command);
}

void cp_encoder_open(cp_encoder *encoder, cp_channel *channel, bool native) {
    *encoder = (cp_encoder){.channel = channel, .native = native};
    describe_process(&encoder->process);
}

static void forget_definitions(cp_encoder *encoder) {
    cp_map *maps[] = {&encoder->threads, &encoder->modules, &encoder->functions,
                      &encoder->frames,  &encoder->nodes,   &encoder->stacks};
    for (size_t i = 0; i < CP_COUNT(maps); i++) cp_map_free(maps[i]);
    encoder->chunk_start = encoder->chunk_sent = encoder->marker_types = 0;
}

void cp_encoder_close(cp_encoder *encoder) {
    forget_definitions(encoder);
    cp_bytes *buffers[] = {&encoder->process, &encoder->records, &encoder->stack_rows, &encoder->sample_rows,
                           &encoder->call_rows};
    for (size_t i = 0; i < CP_COUNT(buffers); i++) cp_bytes_free(buffers[i]);
}

// Where the next record goes.
static cp_bytes *records(cp_encoder *encoder) {
    if (!encoder->chunk_start) {
        encoder->chunk_start = cp_now();
        cp_bytes_add(&encoder->records, encoder->process.data, encoder->process.size);
    }
    return &encoder->records;
}

// Numbers `key` as the next of its kind. Without memory for that, the stream cannot go on.
static uint64_t number(cp_encoder *encoder, cp_map *map, uint64_t key) {
    if (!cp_map_put(map, key, map->count + 1)) encoder->channel->broken = true;
    return map->count;
}

static void write_thread(cp_encoder *encoder, const cp_thread_info *thread) {
    cp_record_write(records(encoder),
                    &(cp_record){CP_RECORD_THREAD, .thread = {thread->id, (uint64_t)thread->tid, thread->flags,
                                                              thread->start, thread->end, cp_text_of(thread->name)}});
}

static uint64_t thread_id(cp_encoder *encoder, const cp_thread_info *thread) {
    if (!cp_map_get(&encoder->threads, thread->id)) {
        number(encoder, &encoder->threads, thread->id);
        write_thread(encoder, thread);
    }
    return thread->id;
}

void cp_encoder_thread_changed(cp_encoder *encoder, const cp_thread_info *thread) {
    if (cp_map_get(&encoder->threads, thread->id)) write_thread(encoder, thread);
}

static uint64_t module_key(cp_encoder *encoder, const cp_module *module) {
    if (module && !cp_map_get(&encoder->modules, module->key)) {
        number(encoder, &encoder->modules, module->key);
        cp_text build_id = {(const char *)module->build_id, module->build_id_size};
        cp_record_write(
            records(encoder),
            &(cp_record){CP_RECORD_MODULE, .module = {module->key, cp_text_of(module->layout.path), build_id}});
        encoder->urgent = true;
    }
    return module ? module->key : 0;
}

static uint64_t function_id(cp_encoder *encoder, const cp_function *function) {
    uint64_t id = cp_map_get(&encoder->functions, (uintptr_t)function);
    if (id) return id;
    cp_record record = {CP_RECORD_FUNCTION, .function = {function->kind, function->flags, function->first_line,
                                                         module_key(encoder, function->module), function->offset,
                                                         function->name, function->file}};
    cp_record_write(records(encoder), &record);
    return number(encoder, &encoder->functions, (uintptr_t)function);
}

static uint64_t frame_id(cp_encoder *encoder, const cp_frame *frame) {
    uint64_t id = cp_map_get(&encoder->frames, (uintptr_t)frame);
    if (id) return id;
    cp_record record = {CP_RECORD_FRAME, .frame = {function_id(encoder, frame->function), frame->line}};
    cp_record_write(records(encoder), &record);
    return number(encoder, &encoder->frames, (uintptr_t)frame);
}

static uint64_t stack_id(cp_encoder *encoder, const cp_stack *stack) {
    uint64_t hash = cp_hash(0, stack->items, stack->count * sizeof *stack->items),
             id = cp_map_get(&encoder->stacks, hash);
    if (id) return id;
    for (size_t i = 0; i < stack->count; i++) {
        if (stack->items[i]->function->unwound && !encoder->native) continue;
        uint64_t caller = id, frame = frame_id(encoder, stack->items[i]), node = caller << 32 | frame;
        if ((id = cp_map_get(&encoder->nodes, node))) continue;
        id = number(encoder, &encoder->nodes, node);
        cp_bytes_varint(&encoder->stack_rows, caller ? id - caller : 0);
        cp_bytes_varint(&encoder->stack_rows, frame);
    }
    if (id) cp_map_put(&encoder->stacks, hash, id);
    return id;
}

static void move_rows(cp_encoder *encoder, cp_record_type type, cp_bytes *rows) {
    if (rows->size) cp_record_write(records(encoder), &(cp_record){type, .samples = {cp_bytes_view(rows)}});
    encoder->channel->broken |= rows->failed;
    rows->size = 0;
}

void cp_encoder_sample(cp_encoder *encoder, const cp_sample *sample) {
    cp_sample_row row = {sample->time / CP_MICROSECOND,
                         sample->wall / CP_MICROSECOND,
                         sample->cpu / CP_MICROSECOND,
                         thread_id(encoder, sample->thread),
                         stack_id(encoder, sample->stack),
                         sample->page,
                         sample->state,
                         sample->gil};
    cp_sample_row_write(&encoder->sample_rows, &encoder->last_row, &row);
    encoder->samples++;
}

void cp_encoder_markers(cp_encoder *encoder, const cp_thread_info *thread, cp_text entries, uint64_t count) {
    encoder->marker_types = cp_marker_types_write(records(encoder), encoder->marker_types);
    cp_record_write(&encoder->records,
                    &(cp_record){CP_RECORD_MARKERS, .markers = {thread_id(encoder, thread), entries}});
    encoder->markers += count;
}

void cp_encoder_marker_stack(cp_encoder *encoder, const cp_thread_info *thread, uint64_t time, const cp_stack *stack) {
    cp_record record = {CP_RECORD_MARKER_STACK,
                        .marker_stack = {thread_id(encoder, thread), time, stack_id(encoder, stack)}};
    move_rows(encoder, CP_RECORD_STACKS, &encoder->stack_rows);
    cp_record_write(&encoder->records, &record);
}

static void move_call_rows(cp_encoder *encoder) {
    if (!encoder->call_rows.size) return;
    move_rows(encoder, CP_RECORD_STACKS, &encoder->stack_rows);
    cp_record_write(records(encoder), &(cp_record){CP_RECORD_CALLS, .calls = {encoder->calls_thread, cp_now(),
                                                                              cp_bytes_view(&encoder->call_rows)}});
    encoder->channel->broken |= encoder->call_rows.failed;
    encoder->call_rows.size = 0;
}

void cp_encoder_calls(cp_encoder *encoder, const cp_traced_calls *calls) {
    if (calls->thread->id != encoder->calls_thread) move_call_rows(encoder);
    encoder->calls_thread = thread_id(encoder, calls->thread);
    cp_bytes_varint(&encoder->call_rows, stack_id(encoder, calls->stack));
    cp_bytes_varint(&encoder->call_rows, calls->calls);
    cp_bytes_varint(&encoder->call_rows, calls->self);
}

static void send_piece(cp_encoder *encoder, const cp_record *last, bool ends_chunk) {
    move_call_rows(encoder);
    move_rows(encoder, CP_RECORD_STACKS, &encoder->stack_rows);
    move_rows(encoder, CP_RECORD_SAMPLES, &encoder->sample_rows);
    if (last) cp_record_write(records(encoder), last);
    encoder->channel->broken |= encoder->records.failed;
    cp_channel_queue(encoder->channel,
                     &(cp_message){CP_MESSAGE_PIECE, .piece = {ends_chunk, encoder->samples, encoder->markers,
                                                               cp_bytes_view(&encoder->records), encoder->position}});
    encoder->chunk_sent += encoder->records.size;
    encoder->records.size = encoder->samples = encoder->markers = 0;
    encoder->last_row = (cp_sample_row){0};
    encoder->urgent = false;
}

void cp_encoder_close_piece(cp_encoder *encoder, const cp_record *record) { send_piece(encoder, record, false); }

void cp_encoder_end_chunk(cp_encoder *encoder) {
    if (!encoder->chunk_start) return;
    send_piece(encoder, NULL, true);
    forget_definitions(encoder);
}

size_t cp_encoder_chunk_size(const cp_encoder *encoder) {
    return encoder->chunk_sent + encoder->records.size + encoder->stack_rows.size + encoder->sample_rows.size +
           encoder->call_rows.size;
}
