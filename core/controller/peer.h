// The controller's end of a connection to an agent.
#pragma once
#include "buffer/writer.h"
#include "controller/archive.h"
#include "protocol/protocol.h"
#include "protocol/selection.h"
#include "platform/socket.h"

#define CP_HOW_TO_JOIN                                                                                                 \
    "a program must be dynamically linked, keep the environment that cprof sets, stay in its network namespace "       \
    "and, if it is Python, have cprof installed"

typedef struct cp_client cp_client;

typedef struct {
    cp_channel channel;
    enum {
        CP_PEER_CONNECTED,
        CP_PEER_CLIENT, // it has asked a question
        CP_PEER_IDLE,   // an agent that stands by
        CP_PEER_RECORDING,
        CP_PEER_DEPARTED, // gone without a goodbye, and not yet known how
        CP_PEER_OVER,
    } state;
    cp_credentials credentials;
    bool needs_no_secret, stood_by;
    cp_client *client;
    uint64_t birth, stream;
    uint64_t since; // when it entered its state
    int watch;
    char name[CP_OS_NAME_SIZE];

    uint64_t first_asked, asked, answered; // the ids of requests
    uint64_t heard;
    uint64_t waited_for; // since then; not the time in which the controller was busy with others
    bool silent;         // it let a request time out, and has not spoken since
    bool paused, stopping;
    bool on_another_clock;
    bool replaced;                // by another connection of the same process, after exec
    char became[CP_OS_NAME_SIZE]; // the program that it went on as, unrecorded

    // For rescuing its last markers.
    const cp_writer_memory *writers;
    bool takes_markers;
    uint64_t markers_received; // a position in its threads' chunks
    cp_selection selection;
    cp_bytes process; // its PROCESS record
    cp_map threads;   // their ids, by tid
} cp_peer;

cp_peer *cp_peer_open(int fd);
void cp_peer_close(cp_peer *peer);
// Answers a HELLO that the controller has accepted.
void cp_peer_start(cp_peer *peer, const cp_message *hello, const cp_start *start, uint64_t stream);
void cp_peer_stand_by(cp_peer *peer, bool with_children);
void cp_peer_refuse(cp_peer *peer, const char *reason);
void cp_peer_ask(cp_peer *peer, uint64_t id, cp_request_kind kind);
// Takes a message of a recording peer. A malformed one breaks its channel.
void cp_peer_take(cp_peer *peer, const cp_message *message, cp_archive *archive);
// Once its channel has closed or broken.
void cp_peer_hang_up(cp_peer *peer, cp_archive *archive);
void cp_peer_rescue_markers(cp_peer *peer, cp_archive *archive);
// Tries to find out how a departed peer ended. With `last_try`, it records that this is not known.
void cp_peer_follow_up(cp_peer *peer, cp_archive *archive, bool last_try);
