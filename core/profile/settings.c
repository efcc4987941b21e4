#include "profile/settings.h"

#include "base/error.h"

const char *cp_setting_value(const cp_setting *settings, size_t count, const char *name) {
    while (count--)
        if (settings[count].value && strcmp(settings[count].name, name) == 0) return settings[count].value;
    return NULL;
}

cprof_status cp_setting_switch(const cp_setting *settings, size_t count, const char *name, bool *value) {
    const char *text = cp_setting_value(settings, count, name);
    return text ? cp_parse_bool(name, text, value) : CPROF_OK;
}

cprof_status cp_parse_count(const char *name, const char *text, uint64_t least, uint64_t *value) {
    double number;
    if (!text) return CPROF_OK;
    if (cp_parse_number(name, text, (double)least, 0x1p63, &number) != CPROF_OK || number != (double)(uint64_t)number)
        return cp_fail(CPROF_ERROR_ARGUMENT, "%s must be a whole number from %d up, not '%s'", name, (int)least, text);
    *value = (uint64_t)number;
    return CPROF_OK;
}
