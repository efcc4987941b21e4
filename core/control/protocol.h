// The messages between a controller and the agent of each process that it records, its own process included.
// They are encoded like records (format/records.h), on a local stream socket.
#pragma once
#include "buffer/store.h"

#include <poll.h>

// The first field of the first message, in every version.
enum { CP_PROTOCOL_VERSION = 1 };

// An address is "SOCKET:SECRET". Anyone can list sockets; only the program's own processes know the secret.
enum { CP_ADDRESS_SIZE = 160 };
#define CP_CONTROL_VARIABLE "CPROF_CONTROL" // addresses, joined by commas

typedef enum {
    CP_MESSAGE_HELLO = 1, // agent
    CP_MESSAGE_START,     // controller, in answer
    CP_MESSAGE_REFUSAL,   // controller, in answer
    CP_MESSAGE_PIECE,     // agent: more of its stream
    CP_MESSAGE_NOTES,     // agent: PROBLEM and LOSS records, which must outlast the chunks
    CP_MESSAGE_REQUEST,   // controller
    CP_MESSAGE_DONE,      // agent, for each request in turn, after all that was recorded before it
    CP_MESSAGE_GOODBYE,   // agent: the process is exiting
} cp_message_type;

typedef enum {
    CP_REQUEST_FLUSH,
    CP_REQUEST_END_CHUNK, // a flush that also releases the chunk in use
    CP_REQUEST_SAMPLE,
    CP_REQUEST_PAUSE,
    CP_REQUEST_RESUME,
    CP_REQUEST_PAUSE_SAMPLING,
    CP_REQUEST_RESUME_SAMPLING,
    CP_REQUEST_CLEAR_PAGES,
    CP_REQUEST_STOP,
    CP_REQUEST_RESTART, // stop, and join again when the session's next run listens at the same address
} cp_request_kind;

// What a session wants recorded.
typedef struct {
    uint64_t interval, native, markers, children;
    uint64_t chunk_size, chunk_age;
    uint64_t paused, sampling_paused;
    cp_text threads, categories;
} cp_start;

typedef struct {
    cp_message_type type;
    union {
        struct {
            uint64_t version, writers; // the id of its marker chunks, plus 1
            cp_text secret;
        } hello;
        cp_start start;
        cp_piece piece;
        cp_text text; // of a refusal, or the records of notes
        struct {
            uint64_t id, kind;
        } request; // or its answer
        struct {
            uint64_t status;
        } goodbye;
    };
} cp_message;

typedef struct {
    int fd;
    size_t message_limit;
    cp_bytes in, out;
    size_t consumed, sent; // of `in` and `out`
    bool closed;           // by the peer; messages may remain
    bool broken;           // by malformed bytes, or lack of memory
} cp_channel;

enum { CP_GREETING_LIMIT = 16 << 10, CP_MESSAGE_LIMIT = 16 << 20 };

void cp_channel_queue(cp_channel *channel, const cp_message *message);
static inline size_t cp_channel_backlog(const cp_channel *channel) { return channel->out.size - channel->sent; }
// Neither blocks. Each returns whether any bytes moved.
bool cp_channel_send(cp_channel *channel);
bool cp_channel_receive(cp_channel *channel);
// The next whole message, valid until the next receive.
bool cp_channel_next(cp_channel *channel, cp_message *message);
struct pollfd cp_channel_poll(const cp_channel *channel);
void cp_channel_close(cp_channel *channel);
