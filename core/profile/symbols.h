// Names native functions from ELF symbol tables and debug files. It holds descriptors, so one thread uses it.
#pragma once
#include "base/map.h"
#include "cprof.h"
#include "format/records.h"

typedef struct {
    cp_map modules; // by key
    bool pending;
} cp_symbols;

// Loads what naming needs. Call it first, from a thread of the program, which may hold the loader's lock.
cprof_status cp_symbols_prepare(void);
// Takes note of a MODULE record, whose file it keeps open, or of a FUNCTION record that needs a name.
void cp_symbols_note(cp_symbols *symbols, const cp_record *record);
// Appends SYMBOL records for the functions noted since the last call.
void cp_symbols_resolve(cp_symbols *symbols, cp_bytes *records);
void cp_symbols_free(cp_symbols *symbols);

// What the symbols plug-in is asked.
typedef struct {
    int fd;
    const char *path;
    cp_text build_id;        // a file with another one names nothing
    const uint64_t *offsets; // ascending
    size_t count;
    void (*found)(void *context, uint64_t offset, const char *name);
    void *context;
} cp_symbols_question;
typedef void cp_function_namer(const cp_symbols_question *question);
