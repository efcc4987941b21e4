// The options shared by the verbs that read a profile.
#pragma once
#include "cli.h"

// The filters of profile/view.h, and --weight.
extern const cli_option cli_filter_options[];
