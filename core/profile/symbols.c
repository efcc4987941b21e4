#include "profile/symbols.h"

#include "base/error.h"
#include "platform/plugin.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    uint64_t key;
    int fd; // keeps the file readable if it is deleted
    char *path;
    cp_bytes build_id;
    cp_map noted;
    CP_ARRAY(uint64_t) pending;
    cp_bytes *records;
} module_file;

static cp_function_namer *_Atomic namer;

cprof_status cp_symbols_prepare(void) {
    if (!namer) namer = (cp_function_namer *)cp_plugin_symbol("symbols", "cp_name_functions");
    return namer ? CPROF_OK : cp_fail(CPROF_ERROR_UNSUPPORTED, "cannot load libdw: %s", cprof_last_error());
}

static void open_file(module_file *module) {
    struct stat status;
    if (module->fd < 0 && *module->path == '/' && stat(module->path, &status) == 0 && S_ISREG(status.st_mode))
        module->fd = open(module->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static void note_module(cp_symbols *symbols, const cp_record *record) {
    if (cp_map_get(&symbols->modules, record->module.key)) return;
    module_file *module = calloc(1, sizeof *module);
    char *path = strndup(record->module.path.data, record->module.path.size);
    if (!module || !path || !cp_map_put(&symbols->modules, record->module.key, (uintptr_t)module))
        return free(path), free(module);
    *module = (module_file){record->module.key, -1, path};
    cp_bytes_add(&module->build_id, record->module.build_id.data, record->module.build_id.size);
    // Programs that load libraries without end must not use up the descriptors.
    if (symbols->modules.count <= 256) open_file(module);
}

void cp_symbols_note(cp_symbols *symbols, const cp_record *record) {
    if (record->type == CP_RECORD_MODULE) note_module(symbols, record);
    if (record->type != CP_RECORD_FUNCTION || record->function.name.size) return;
    module_file *module = cp_map_pointer(&symbols->modules, record->function.module);
    uint64_t offset = record->function.offset;
    if (module && !cp_map_get(&module->noted, offset) && cp_map_put(&module->noted, offset, true))
        symbols->pending |= CP_PUSH(&module->pending, offset);
}

static void write_symbol(void *pointer, uint64_t offset, const char *name) {
    module_file *module = pointer;
    cp_text text = {name, strnlen(name, CPROF_MAX_TEXT)};
    cp_record_write(module->records, &(cp_record){CP_RECORD_SYMBOL, .symbol = {module->key, offset, text}});
}

static int ascending(const void *a, const void *b) { return *(const uint64_t *)a < *(const uint64_t *)b ? -1 : 1; }

static void close_file(module_file *module) {
    if (module->fd >= 0) close(module->fd);
    module->fd = -1;
}

void cp_symbols_resolve(cp_symbols *symbols, cp_bytes *records) {
    if (!symbols->pending || !namer) return;
    symbols->pending = false;
    for (size_t i = 0; i < symbols->modules.capacity; i++) {
        module_file *module = (module_file *)(uintptr_t)symbols->modules.entries[i].value;
        if (!module || !module->pending.count) continue;
        qsort(module->pending.items, module->pending.count, sizeof(uint64_t), ascending);
        bool kept_open = module->fd >= 0;
        open_file(module);
        module->records = records;
        if (module->fd >= 0)
            namer(&(cp_symbols_question){module->fd, module->path, cp_bytes_view(&module->build_id),
                                         module->pending.items, module->pending.count, write_symbol, module});
        if (!kept_open) close_file(module);
        module->pending.count = 0;
    }
}

void cp_symbols_free(cp_symbols *symbols) {
    for (size_t i = 0; i < symbols->modules.capacity; i++) {
        module_file *module = (module_file *)(uintptr_t)symbols->modules.entries[i].value;
        if (!module) continue;
        close_file(module);
        free(module->path);
        free(module->pending.items);
        cp_bytes_free(&module->build_id);
        cp_map_free(&module->noted);
    }
    cp_map_free_with_values(&symbols->modules);
    symbols->pending = false;
}
