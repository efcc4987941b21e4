// Reading a list of name and value pairs.
#pragma once
#include "base/values.h"

// The last value given for `name`, or NULL.
const char *cp_setting_value(const cp_setting *settings, size_t count, const char *name);
// Leaves `value` alone when the setting is absent.
cprof_status cp_setting_switch(const cp_setting *settings, size_t count, const char *name, bool *value);
// A whole number. Leaves `value` alone when `text` is NULL.
cprof_status cp_parse_count(const char *name, const char *text, uint64_t least, uint64_t *value);
