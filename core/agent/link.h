// The agent's end of a connection to a controller.
#pragma once
#include "agent/recording.h"

typedef struct {
    cp_channel channel;
    cp_tap *tap; // NULL until the controller says what to record, and after it stops
    bool ending; // close it once all is sent
    bool rejoins;
    bool admitted, follows_children; // the controller has answered, with or without something to record
} cp_link;

cprof_status cp_link_open(cp_link *link, const char *address);
typedef void cp_invited(cp_text address);
// Carries out what has been received. Any status but CPROF_OK ends the link.
cprof_status cp_link_serve(cp_link *link, cp_recording *recording, cp_waker *wake, cp_invited *invited);
// Sends what is left of its recording, and ends.
void cp_link_finish(cp_link *link, cp_recording *recording);
// Ends, with a reason for the profile.
void cp_link_refuse(cp_link *link, const char *why);
void cp_link_say_goodbye(cp_link *link, cp_recording *recording, int status);
static inline bool cp_link_is_over(const cp_link *link) {
    return link->channel.closed || link->channel.broken || (link->ending && !cp_channel_backlog(&link->channel));
}
void cp_link_close(cp_link *link, cp_recording *recording);
