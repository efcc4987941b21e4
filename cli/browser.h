// Starting the user's browser, and handing a profile to a web application in it.
#pragma once
#include "cli.h"

// Starts $BROWSER, or the desktop's, on a path or URL. False if there is none, or it failed at once.
bool cli_open_browser(const char *address);

// A web application that fetches a profile from a URL.
typedef struct {
    const char *name, *origin;
    const char *opening; // what comes between the origin and that URL
    const char *file;    // its suffix is the format
    bool escapes_url;
    unsigned port; // the only one that it may fetch from, or 0
} cli_web_tool;

// Opens the tool, and serves it `content` once, over loopback and under a name that cannot be guessed.
cprof_status cli_hand_over(const cli_web_tool *tool, cp_text content);
