// One screen of `cprof top`.
#pragma once
#include "profile/view.h"

typedef struct {
    cp_weight weight;
    bool by_total, hide_native, by_line, frozen;
    bool has_keys;
    size_t rows;
} cli_top_style;

// Appends at most `rows` lines, safe for a terminal, on the whole of `profile`.
cprof_status cli_top_screen(const cprof_profile *profile, const cli_top_style *style, cp_bytes *text);
