#include "controller/peer.h"

#include "platform/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

cp_peer *cp_peer_open(int fd) {
    cp_peer *peer = malloc(sizeof *peer);
    if (peer) *peer = (cp_peer){{fd, CP_GREETING_LIMIT}, .since = cp_now(), .watch = -1};
    if (peer && cp_socket_peer(fd, &peer->credentials)) return peer;
    free(peer);
    cp_socket_close(fd);
    return NULL;
}

static void enter(cp_peer *peer, int state) {
    peer->state = state;
    peer->since = cp_now();
}

void cp_peer_close(cp_peer *peer) {
    cp_channel_close(&peer->channel);
    if (peer->watch >= 0) close(peer->watch);
    cp_shared_detach(peer->writers);
    cp_bytes_free(&peer->process);
    cp_map_free(&peer->threads);
    free(peer);
}

void cp_peer_start(cp_peer *peer, const cp_message *hello, const cp_start *start, uint64_t stream) {
    enter(peer, CP_PEER_RECORDING);
    peer->stream = stream;
    peer->channel.message_limit = CP_MESSAGE_LIMIT;
    peer->paused = start->paused;
    peer->takes_markers = start->markers && !start->paused;
    peer->selection = (cp_selection){peer->since, start->categories.data};
    cp_process_info info;
    cp_process_inspect(peer->credentials.pid, &info);
    peer->birth = info.birth;
    memcpy(peer->name, info.name, sizeof peer->name);
    if (peer->credentials.pid != getpid()) {
        peer->watch = cp_process_watch(peer->credentials.pid);
        if (start->markers)
            peer->writers =
                cp_shared_attach((int64_t)hello->hello.writers - 1, peer->credentials.pid, sizeof *peer->writers);
    }
    cp_channel_queue(&peer->channel, &(cp_message){CP_MESSAGE_START, .start = *start});
    cp_channel_send(&peer->channel);
}

void cp_peer_stand_by(cp_peer *peer, bool with_children) {
    enter(peer, CP_PEER_IDLE);
    peer->stood_by = true;
    cp_channel_queue(&peer->channel, &(cp_message){CP_MESSAGE_STANDBY, .standby = {with_children}});
}

void cp_peer_refuse(cp_peer *peer, const char *reason) {
    cp_channel_queue(&peer->channel, &(cp_message){CP_MESSAGE_REFUSAL, .text = cp_text_of(reason)});
    cp_channel_send(&peer->channel);
    enter(peer, CP_PEER_OVER);
}

void cp_peer_ask(cp_peer *peer, uint64_t id, cp_request_kind kind) {
    if (!peer->first_asked) peer->first_asked = id;
    peer->asked = id;
    peer->stopping |= kind == CP_REQUEST_STOP || kind == CP_REQUEST_RESTART;
    cp_channel_queue(&peer->channel, &(cp_message){CP_MESSAGE_REQUEST, .request = {id, kind}});
}

static void follow_record(cp_peer *peer, const cp_record *record) {
    if (record->type == CP_RECORD_PROCESS && !peer->process.size) {
        cp_record_write(&peer->process, record);
        snprintf(peer->name, sizeof peer->name, "%.*s", (int)record->process.name.size, record->process.name.data);
    }
    if (record->type == CP_RECORD_THREAD && record->thread.id && peer->writers) {
        if (record->thread.end)
            cp_map_remove(&peer->threads, record->thread.tid);
        else
            cp_map_put(&peer->threads, record->thread.tid, record->thread.id);
    }
    if (record->type == CP_RECORD_SWITCH && record->switched.what <= CP_SWITCH_RESUME) {
        peer->paused = record->switched.what == CP_SWITCH_PAUSE;
        peer->takes_markers = !peer->paused;
        peer->selection.since = record->switched.time;
    }
}

// A process in a time namespace has one, and so does one under a library that fakes the time.
static void check_clock(cp_peer *peer, uint64_t time, cp_archive *archive) {
    if (peer->on_another_clock || (time + CP_SECOND > peer->since && time < cp_now() + CP_SECOND)) return;
    peer->on_another_clock = true;
    cp_archive_problem(
        archive, peer->credentials.pid,
        "%s has a clock of its own, so its times do not line up with the rest, and the elapsed time is wrong",
        peer->name);
}

static bool take_piece(cp_peer *peer, const cp_piece *piece, cp_archive *archive) {
    cp_reader reader = cp_reader_of(piece->records);
    for (cp_record record; cp_record_read(&reader, &record);) {
        if (record.type < CP_RECORD_PROCESS) return false; // a stream may speak only for itself
        follow_record(peer, &record);
        if (record.type == CP_RECORD_PROGRESS) check_clock(peer, record.progress.time, archive);
        cp_symbols_note(&archive->symbols, &record);
    }
    peer->markers_received = piece->position;
    if (!reader.failed) cp_archive_add_piece(archive, peer->stream, piece);
    return !reader.failed;
}

static bool take_notes(cp_text notes, cp_archive *archive) {
    cp_reader reader = cp_reader_of(notes);
    for (cp_record record; cp_record_read(&reader, &record);)
        if (record.type != CP_RECORD_EXIT) cp_archive_note(archive, &record);
    return !reader.failed;
}

static void end(cp_peer *peer, cp_archive *archive, cp_exit_kind kind, uint64_t code) {
    uint64_t time = peer->state == CP_PEER_DEPARTED ? peer->since : cp_now();
    cp_archive_end_stream(archive, peer->stream);
    cp_archive_note(archive, &(cp_record){CP_RECORD_EXIT,
                                          .exit = {(uint64_t)peer->credentials.pid, peer->birth, time, kind, code}});
    enter(peer, CP_PEER_OVER);
}

void cp_peer_take(cp_peer *peer, const cp_message *message, cp_archive *archive) {
    bool sound = true;
    if (message->type == CP_MESSAGE_PIECE) {
        sound = take_piece(peer, &message->piece, archive);
    } else if (message->type == CP_MESSAGE_NOTES) {
        sound = take_notes(message->text, archive);
    } else if (message->type == CP_MESSAGE_DONE) {
        peer->answered = message->request.id;
        if (peer->stopping && peer->answered == peer->asked) enter(peer, CP_PEER_OVER);
    } else if (message->type == CP_MESSAGE_GOODBYE) {
        end(peer, archive, CP_EXIT_STATUS, message->goodbye.status);
    } else if (message->type == CP_MESSAGE_REFUSAL) {
        cp_archive_problem(archive, peer->credentials.pid, "%s could not be recorded: %.*s", peer->name,
                           (int)message->text.size, message->text.data);
        enter(peer, CP_PEER_OVER);
    } else {
        sound = false;
    }
    peer->channel.broken |= !sound;
}

void cp_peer_hang_up(cp_peer *peer, cp_archive *archive) {
    if (peer->state == CP_PEER_RECORDING && peer->channel.broken)
        cp_archive_problem(archive, peer->credentials.pid, "%s sent a malformed or oversized message, and was dropped",
                           peer->name);
    bool departed = peer->state == CP_PEER_RECORDING && !peer->channel.broken;
    if (departed && peer->writers && peer->takes_markers && peer->process.size) cp_peer_rescue_markers(peer, archive);
    if (peer->stream) cp_archive_end_stream(archive, peer->stream);
    cp_channel_close(&peer->channel);
    enter(peer, departed ? CP_PEER_DEPARTED : CP_PEER_OVER);
}

// One that lives on without its recorder has called exec, and may yet join again.
static void look_for_exec(cp_peer *peer) {
    cp_process_info info;
    if (cp_now() > peer->since + 20 * CP_MILLISECOND && cp_process_inspect(peer->credentials.pid, &info) &&
        info.birth == peer->birth && !info.ending)
        memcpy(peer->became, info.name, sizeof peer->became);
}

void cp_peer_follow_up(cp_peer *peer, cp_archive *archive, bool last_try) {
    if (peer->replaced) return enter(peer, CP_PEER_OVER);
    int status;
    bool ended = cp_process_wait_status(peer->watch, peer->credentials.pid, peer->birth, &status);
    if (!ended) look_for_exec(peer);
    if (!ended && !last_try) return;
    if (*peer->became)
        cp_archive_problem(archive, peer->credentials.pid, "%s went on as %s, which was not recorded: " CP_HOW_TO_JOIN,
                           peer->name, peer->became);
    // A recorder that runs reports many times a second. One that inherited the loader's lock at a fork never does.
    if (ended && !WIFSIGNALED(status) && !peer->paused && peer->waited_for > CP_SECOND / 2)
        cp_archive_problem(archive, peer->credentials.pid,
                           "%s fell silent before it ended, so the end of its recording is missing", peer->name);
    if (ended && WIFSIGNALED(status))
        end(peer, archive, CP_EXIT_SIGNAL, (uint64_t)WTERMSIG(status));
    else if (ended)
        end(peer, archive, CP_EXIT_STATUS, (uint64_t)WEXITSTATUS(status));
    else if (*peer->became)
        enter(peer, CP_PEER_OVER);
    else
        end(peer, archive, CP_EXIT_UNKNOWN, 0);
}
