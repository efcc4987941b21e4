// Keyword arguments as the core's settings, which the core then parses.
#pragma once
#include "extension/module.h"

typedef struct {
    CP_ARRAY(cp_setting) list;
    PyObject *texts; // a list of the bytes objects that `list` points into
} settings;

// Starts `options` from a dict, which may be NULL. Call settings_free whether or not these succeed.
int settings_read(settings *options, PyObject *keywords);
int settings_add(settings *options, const char *name, PyObject *value);
void settings_free(settings *options);

// A path as bytes.
PyObject *path_bytes(const char *name, PyObject *path);
// A time in seconds, or as text such as "20ms". None gives 0.
int read_time(module_state *state, const char *name, PyObject *value, uint64_t *ns);
