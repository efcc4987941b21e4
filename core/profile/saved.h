// The record that only a saved profile has, unlike a recording.
#pragma once
#include "base/bytes.h"

// It says that losses and exits are already among the problems, and parked threads already flagged.
enum { CP_RECORD_SAVED = 64 };
#define CP_SAVED_LAYOUT "u"
typedef struct {
    uint64_t show;
} cp_saved_record;
