// The messages between a controller and the agent of each process that it records, its own process included.
// Clients speak to a controller in the same way, with one question for each connection.
// They are encoded like records (format/records.h), on a local stream socket.
#pragma once
#include "buffer/store.h"

#include <poll.h>

// The first field of the first message, in every version.
enum { CP_PROTOCOL_VERSION = 2 };

// An address is "SOCKET:SECRET". Anyone can list sockets; only the program's own processes know the secret.
// A daemon's has none, for its socket is a private file.
enum { CP_ADDRESS_SIZE = 160 };
#define CP_CONTROL_VARIABLE "CPROF_CONTROL" // addresses, joined by commas
#define CP_SOCKET_VARIABLE "CPROF_SOCKET"
// How the names of controllers' sockets begin. Clients look for brokers only, and so never wait for each other.
#define CP_SOCKET_PREFIX "@cprof"
#define CP_BROKER_PREFIX CP_SOCKET_PREFIX "-"

typedef enum {
    CP_MESSAGE_HELLO = 1,  // agent
    CP_MESSAGE_START,      // controller, in answer
    CP_MESSAGE_REFUSAL,    // controller, in answer
    CP_MESSAGE_PIECE,      // agent: more of its stream
    CP_MESSAGE_NOTES,      // agent: PROBLEM and LOSS records, which must outlast the chunks
    CP_MESSAGE_REQUEST,    // controller
    CP_MESSAGE_DONE,       // agent, for each request in turn, after all that was recorded before it
    CP_MESSAGE_GOODBYE,    // agent: the process is exiting
    CP_MESSAGE_STANDBY,    // controller, in answer to a greeting: stay linked, and record nothing
    CP_MESSAGE_INVITATION, // controller: join that address too
    CP_MESSAGE_QUESTION,   // client, first; a REFUSAL may follow at any time
    CP_MESSAGE_DATA,       // either: a piece of an upload, or of an answer
    CP_MESSAGE_PROGRAM,    // controller: one that the question concerns
    CP_MESSAGE_ANSWER,     // controller, last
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
    uint64_t trace;
} cp_start;

typedef enum {
    CP_QUESTION_LIST,
    CP_QUESTION_INVITE,        // a list whose programs, and later ones while the client stays, are sent to `address`
    CP_QUESTION_PAST,          // the last `amount` nanoseconds: the start of a file, and after `split` its records
    CP_QUESTION_OWN_EVENT,     // a trace event of `amount` bytes follows, about the client
    CP_QUESTION_RELAYED_EVENT, // the same, about the process that it names
} cp_question_kind;

typedef struct {
    uint64_t version, kind;
    uint64_t pid, descendants; // the programs concerned; 0 is all
    uint64_t amount;
    cp_text address;
} cp_question;

typedef struct {
    uint64_t pid, busy;
} cp_program;

// What kind of controller has answered.
enum { CP_ROLE_DAEMON = 1, CP_ROLE_RUN = 2, CP_ROLE_SESSION = 4, CP_ROLE_RECORDS = 8 };

typedef struct {
    cp_message_type type;
    union {
        struct {
            uint64_t version, writers; // the id of its marker chunks, plus 1
            cp_text secret;
        } hello;
        cp_start start;
        cp_piece piece;
        cp_text text; // of a refusal, an invitation or data, or the records of notes
        struct {
            uint64_t id, kind;
        } request; // or its answer
        struct {
            uint64_t status;
        } goodbye;
        struct {
            uint64_t children;
        } standby;
        cp_question question;
        cp_program program;
        struct {
            uint64_t role, split;
            cp_text text;
        } answer;
    };
} cp_message;

typedef struct {
    int fd;
    size_t message_limit;
    cp_bytes in, out;
    size_t consumed, sent; // of `in` and `out`
    bool closed;           // by the peer; messages may remain
    bool broken;           // by malformed bytes, or lack of memory
    uint64_t total_sent;
} cp_channel;

enum { CP_GREETING_LIMIT = 16 << 10, CP_MESSAGE_LIMIT = 16 << 20, CP_DATA_PIECE = 256 << 10 };

void cp_channel_queue(cp_channel *channel, const cp_message *message);
void cp_channel_queue_data(cp_channel *channel, cp_text data);
static inline size_t cp_channel_backlog(const cp_channel *channel) { return channel->out.size - channel->sent; }
// Neither blocks. Each returns whether any bytes moved.
bool cp_channel_send(cp_channel *channel);
bool cp_channel_receive(cp_channel *channel);
// The next whole message, valid until the next receive.
bool cp_channel_next(cp_channel *channel, cp_message *message);
struct pollfd cp_channel_poll(const cp_channel *channel);
void cp_channel_close(cp_channel *channel);
