#include "profile/text.h"

#include "base/values.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { INVALID = 0x110000 };

// Takes one character, or one byte as INVALID.
static uint32_t take_character(cp_text *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *at = (const uint8_t *)text->data;
    size_t size = *at < 0x80 ? 1 : *at < 0xc0 || *at > 0xf4 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4, taken = 1;
    uint32_t code = size == 1 ? *at : *at & (0x7fu >> size);
    for (; taken < CP_MIN(size, text->size) && (at[taken] & 0xc0) == 0x80; taken++) code = code << 6 | (at[taken] & 63);
    if (taken != size || code < least[size] || code >= INVALID || (code >= 0xd800 && code < 0xe000))
        code = INVALID, taken = 1;
    *text = (cp_text){text->data + taken, text->size - taken};
    return code;
}

bool cp_is_utf8(cp_text text) {
    while (text.size)
        if (take_character(&text) == INVALID) return false;
    return true;
}

size_t cp_character_count(cp_text text) {
    size_t count = 0;
    for (; text.size; count++) take_character(&text);
    return count;
}

// Terminal controls, line separators, and the marks that reverse the direction of text.
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void add_character(cp_bytes *out, cp_text *text, bool escape) {
    const char *start = text->data;
    uint32_t code = take_character(text);
    if (code == INVALID)
        cp_bytes_add(out, "\xef\xbf\xbd", 3);
    else if (escape && is_control(code))
        cp_bytes_printf(out, code < 0x100 ? "\\x%02x" : "\\u%04x", code);
    else
        cp_bytes_add(out, start, (size_t)(text->data - start));
}

void cp_add_as_utf8(cp_bytes *out, cp_text text) {
    while (text.size) add_character(out, &text, false);
}

void cp_add_printable(cp_bytes *out, cp_text text, size_t most) {
    size_t count = cp_character_count(text);
    for (size_t left = count > most ? most - 3 : count; left; left--) add_character(out, &text, true);
    if (count > most) cp_bytes_add(out, "...", 3);
}

const char *cp_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *cp_installed_part(const char *path) {
    static const char *const folders[] = {"/site-packages", "/dist-packages", "/lib/python3",
                                          "/lib64/python3", "/share/lua/5.",  "/lib/lua/5."};
    for (size_t i = 0; i < CP_COUNT(folders); i++) {
        const char *found = strstr(path, folders[i]), *slash = found ? strchr(found + strlen(folders[i]), '/') : NULL;
        if (slash) return slash + 1;
    }
    return NULL;
}

const char *cp_short_path(const char *path) {
    const char *name = cp_base_name(path), *installed = cp_installed_part(path);
    if (strstr(name, ".so")) return name;
    if (installed) return installed;
    if (name == path || (strncmp(name, "__", 2) != 0 && strcmp(name, "init.lua") != 0)) return name;
    for (name--; name > path && name[-1] != '/';) name--;
    return name;
}

bool cp_name_matches(const char *pattern, const char *name) {
    return strcmp(pattern, name) == 0 || (strpbrk(pattern, "*?") && fnmatch(pattern, name, FNM_NOESCAPE) == 0);
}

static cp_label decimal_label(double value, bool with_tenths, const char *unit) {
    cp_label label;
    uint64_t tenths = (uint64_t)(fmin(fabs(value), 1e15) * 10 + (with_tenths ? 0.5 : 5));
    char fraction[] = {with_tenths ? '.' : 0, (char)('0' + tenths % 10), 0};
    snprintf(label.text, sizeof label.text, "%s%" PRIu64 "%s%s", value < 0 ? "-" : "", tenths / 10, fraction, unit);
    return label;
}

cp_label cp_duration_label(int64_t ns) {
    static const char *const units[] = {" ns", " us", " ms", " s"};
    if (!ns) return (cp_label){"0"};
    double value = (double)ns;
    size_t unit = 0;
    for (; unit < 3 && fabs(value) >= 999.5; unit++) value /= 1000;
    return decimal_label(value, unit && fabs(value) < (unit == 3 ? 99.95 : 9.95), units[unit]);
}

cp_label cp_share_label(double share) { return decimal_label(share * 100, share != 0 && fabs(share) < 0.0995, "%"); }

cp_label cp_count_label(uint64_t count) {
    cp_label label = {0};
    char digits[24], *at = label.text;
    int size = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int i = 0; i < size; i++) {
        if (i && (size - i) % 3 == 0) *at++ = ',';
        *at++ = digits[i];
    }
    return label;
}

bool cp_is_listed(const char *list, char separator, const char *word) {
    for (cp_text item; cp_next_item(&list, separator, &item);)
        if (cp_text_equal(item, cp_text_of(word))) return true;
    return false;
}

void cp_add_json_text(cp_bytes *out, cp_text text) {
    cp_bytes_add(out, "\"", 1);
    while (text.size) {
        const char *start = text.data;
        uint32_t code = take_character(&text);
        if (is_control(code) || code == '"' || code == '\\')
            cp_bytes_printf(out, is_control(code) ? "\\u%04x" : "\\%c", code);
        else
            cp_bytes_add(out, start, (size_t)(text.data - start));
    }
    cp_bytes_add(out, "\"", 1);
}
