#include "protocol/protocol.h"

#include "platform/socket.h"

#include <errno.h>

static const char *const layouts[] = {
    [CP_MESSAGE_HELLO] = "uut",    [CP_MESSAGE_START] = "uuuuuuuuttu", [CP_MESSAGE_REFUSAL] = "t",
    [CP_MESSAGE_PIECE] = "uuutu",  [CP_MESSAGE_NOTES] = "t",           [CP_MESSAGE_REQUEST] = "uu",
    [CP_MESSAGE_DONE] = "uu",      [CP_MESSAGE_GOODBYE] = "u",         [CP_MESSAGE_STANDBY] = "u",
    [CP_MESSAGE_INVITATION] = "t", [CP_MESSAGE_QUESTION] = "uuuuut",   [CP_MESSAGE_DATA] = "t",
    [CP_MESSAGE_PROGRAM] = "uu",   [CP_MESSAGE_ANSWER] = "uut",
};

enum { KEPT_CAPACITY = 1 << 20 };

void cp_channel_queue(cp_channel *channel, const cp_message *message) {
    cp_fields_write(&channel->out, message->type, layouts[message->type], &message->start);
    if (channel->out.failed) channel->broken = true;
}

void cp_channel_queue_data(cp_channel *channel, cp_text data) {
    for (size_t at = 0; at < data.size; at += CP_DATA_PIECE)
        cp_channel_queue(
            channel, &(cp_message){CP_MESSAGE_DATA, .text = {data.data + at, CP_MIN(data.size - at, CP_DATA_PIECE)}});
}

// Drops what is done with, but moves the rest only when that is cheap beside it.
static void compact(cp_bytes *bytes, size_t *done) {
    if (*done < bytes->size - *done) return;
    cp_bytes_drop_front(bytes, *done);
    *done = 0;
    if (!bytes->size && bytes->capacity > 4 * KEPT_CAPACITY) cp_bytes_free(bytes);
}

bool cp_channel_send(cp_channel *channel) {
    if (!cp_channel_backlog(channel) || channel->broken) return false;
    ssize_t sent = cp_socket_send(channel->fd, channel->out.data + channel->sent, cp_channel_backlog(channel));
    if (sent < 0 && errno != EAGAIN && errno != EINTR) sent = (ssize_t)cp_channel_backlog(channel); // nobody listens
    if (sent > 0) channel->sent += (size_t)sent, channel->total_sent += (size_t)sent;
    compact(&channel->out, &channel->sent);
    return sent > 0;
}

bool cp_channel_receive(cp_channel *channel) {
    compact(&channel->in, &channel->consumed);
    size_t room = CP_MIN(channel->message_limit, KEPT_CAPACITY / 4);
    uint8_t *at = cp_bytes_room(&channel->in, room);
    if (!at) return channel->broken = true, false;
    ssize_t got = cp_socket_receive(channel->fd, at, room);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) channel->closed = true;
    if (got > 0) channel->in.size += (size_t)got;
    return got > 0;
}

bool cp_channel_next(cp_channel *channel, cp_message *message) {
    size_t waiting = channel->in.size - channel->consumed;
    if (!waiting || channel->broken) return false;
    cp_reader reader = cp_reader_of((cp_text){(const char *)channel->in.data + channel->consumed, waiting});
    uint64_t type = cp_reader_varint(&reader), size = cp_reader_varint(&reader);
    if (reader.failed && waiting < 2 * CP_VARINT_MAX) return false;
    channel->broken = reader.failed || size > channel->message_limit || type >= CP_COUNT(layouts) || !layouts[type];
    if (channel->broken || size > cp_reader_left(&reader)) return false;
    message->type = (cp_message_type)type;
    channel->broken = !cp_fields_read(cp_reader_take(&reader, size), layouts[type], &message->start);
    channel->consumed += waiting - cp_reader_left(&reader);
    return !channel->broken;
}

struct pollfd cp_channel_poll(const cp_channel *channel) {
    return (struct pollfd){channel->fd, (short)(POLLIN | (cp_channel_backlog(channel) ? POLLOUT : 0)), 0};
}

void cp_channel_close(cp_channel *channel) {
    if (channel->fd >= 0) cp_socket_close(channel->fd);
    cp_bytes_free(&channel->in);
    cp_bytes_free(&channel->out);
    *channel = (cp_channel){.fd = -1, .closed = true};
}
