// What the walker remembers about each thread, in walk->notes.
#pragma once

enum {
    NOTE_OTHER_STATE, // its state in another interpreter, which may have been freed since
    NOTE_NAME_SLOT,   // where its Thread object had its name
    NOTE_NAME,        // the str that was there
    NOTE_WALKS,       // how often it has been walked
};
