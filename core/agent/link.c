#include "agent/link.h"

#include "base/error.h"
#include "platform/socket.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

cprof_status cp_link_open(cp_link *link, const char *address) {
    const char *colon = strrchr(address, ':');
    char name[CP_ADDRESS_SIZE];
    snprintf(name, sizeof name, "%.*s", colon ? (int)(colon - address) : 0, address);
    *link = (cp_link){.channel = {cp_socket_connect(name), CP_GREETING_LIMIT}};
    cp_credentials controller;
    if (!colon || link->channel.fd < 0 || !cp_socket_peer(link->channel.fd, &controller))
        return cp_fail(CPROF_ERROR_IO, "cannot reach the controller: %s", strerror(errno));
    if (controller.uid != geteuid() && controller.uid != getuid() && controller.uid != 0)
        return cp_fail(CPROF_ERROR_IO, "the controller belongs to another user");
    uint64_t writers = (uint64_t)(cp_writers_open() + 1);
    cp_channel_queue(&link->channel,
                     &(cp_message){CP_MESSAGE_HELLO, .hello = {CP_PROTOCOL_VERSION, writers, cp_text_of(colon + 1)}});
    cp_channel_send(&link->channel);
    return CPROF_OK;
}

void cp_link_finish(cp_link *link, cp_recording *recording) {
    if (link->tap) cp_recording_remove_tap(recording, link->tap, true);
    link->tap = NULL;
    link->ending = true;
}

void cp_link_refuse(cp_link *link, const char *why) {
    cp_channel_queue(&link->channel, &(cp_message){CP_MESSAGE_REFUSAL, .text = cp_text_of(why)});
    link->ending = true;
}

static void carry_out(cp_link *link, cp_recording *recording, cp_request_kind kind) {
    const cp_start *options = &link->tap->options;
    link->rejoins = kind == CP_REQUEST_RESTART;
    if (kind == CP_REQUEST_STOP || link->rejoins)
        cp_link_finish(link, recording);
    else if (kind == CP_REQUEST_SAMPLE)
        cp_recording_run(recording, true);
    else if (kind == CP_REQUEST_CLEAR_PAGES)
        cp_recording_switch(recording, link->tap, CP_SWITCH_CLEAR_PAGES);
    else if (kind == (options->paused ? CP_REQUEST_RESUME : CP_REQUEST_PAUSE))
        cp_recording_switch(recording, link->tap, options->paused ? CP_SWITCH_RESUME : CP_SWITCH_PAUSE);
    else if (kind == (options->sampling_paused ? CP_REQUEST_RESUME_SAMPLING : CP_REQUEST_PAUSE_SAMPLING))
        cp_recording_switch(recording, link->tap,
                            options->sampling_paused ? CP_SWITCH_RESUME_SAMPLING : CP_SWITCH_PAUSE_SAMPLING);
    else
        cp_recording_fence(recording);
    if (kind == CP_REQUEST_END_CHUNK) cp_tap_end_chunk(link->tap);
}

static cprof_status be_admitted(cp_link *link, const cp_message *answer, cp_recording *recording, cp_waker *wake) {
    bool records = answer->type == CP_MESSAGE_START;
    if (records) CP_TRY(cp_recording_add_tap(recording, &answer->start, &link->channel, wake, &link->tap));
    link->follows_children = records ? answer->start.children : answer->standby.children;
    link->admitted = true;
    return CPROF_OK;
}

cprof_status cp_link_serve(cp_link *link, cp_recording *recording, cp_waker *wake, cp_invited *invited) {
    for (cp_message message; !link->ending && cp_channel_next(&link->channel, &message);) {
        if (message.type == CP_MESSAGE_REQUEST && link->tap) {
            carry_out(link, recording, (cp_request_kind)message.request.kind);
            cp_channel_queue(&link->channel, &(cp_message){CP_MESSAGE_DONE, .request = {message.request.id}});
            continue;
        }
        if (message.type == CP_MESSAGE_INVITATION) {
            invited(message.text);
            continue;
        }
        cprof_status status = CPROF_ERROR_FORMAT;
        if ((message.type == CP_MESSAGE_START || message.type == CP_MESSAGE_STANDBY) && !link->admitted)
            status = be_admitted(link, &message, recording, wake);
        else if (message.type == CP_MESSAGE_REFUSAL)
            status = cp_fail(CPROF_ERROR_STATE, "%.*s", (int)message.text.size, message.text.data);
        else
            cp_fail(status, "the controller sent a message out of turn");
        if (status == CPROF_OK) continue;
        cp_link_refuse(link, cprof_last_error());
        return status;
    }
    return CPROF_OK;
}

void cp_link_say_goodbye(cp_link *link, cp_recording *recording, int status) {
    if (link->ending) return;
    cp_link_finish(link, recording);
    cp_channel_queue(&link->channel, &(cp_message){CP_MESSAGE_GOODBYE, .goodbye = {(uint64_t)status & 255}});
}

void cp_link_close(cp_link *link, cp_recording *recording) {
    if (link->tap) cp_recording_remove_tap(recording, link->tap, false);
    cp_channel_close(&link->channel);
}
