// Names functions with libdw, and demangles C++ and Rust names with libiberty.
#include "profile/symbols.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <libiberty/demangle.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static cp_text build_id_of(Dwfl_Module *module) {
    const unsigned char *bits;
    int size = dwfl_module_build_id(module, &bits, &(GElf_Addr){0});
    return size > 0 ? (cp_text){(const char *)bits, (size_t)size} : (cp_text){0};
}

static bool has_build_id(int fd, cp_text wanted) {
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    const void *bits;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &bits) : 0;
    bool same = size > 0 && cp_text_equal((cp_text){bits, (size_t)size}, wanted);
    elf_end(elf);
    return same;
}

// libdw's standard search would also ask debuginfod servers, which can take minutes and tells them what the user runs.
static int find_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base, const char *path,
                           const char *link, GElf_Word crc, char **found) {
    int fd = dwfl_build_id_find_debuginfo(module, user, name, base, path, link, crc, found);
    static const char *const places[][2] = {{"", "/"}, {"", "/.debug/"}, {"/usr/lib/debug", "/"}};
    for (size_t i = 0; fd < 0 && link && i < CP_COUNT(places); i++) {
        char candidate[2 * PATH_MAX];
        snprintf(candidate, sizeof candidate, "%s%.*s%s%s", places[i][0], (int)(strrchr(path, '/') - path), path,
                 places[i][1], link);
        fd = open(candidate, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd >= 0 && !has_build_id(fd, build_id_of(module))) close(fd), fd = -1;
    }
    return fd;
}

// Of a function's aliases, such as malloc and __libc_malloc, the one that people know.
static bool is_plainer(const char *name, const char *than) {
    if (!than) return true;
    size_t marks = strspn(name, "_"), other_marks = strspn(than, "_");
    return marks != other_marks ? marks < other_marks : strcspn(name, "@") < strcspn(than, "@");
}

static size_t first_at_or_after(const cp_symbols_question *question, uint64_t address) {
    size_t low = 0;
    for (size_t high = question->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (question->offsets[middle] < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// One pass over the symbols serves all offsets. Only a symbol that covers an offset names it, never a nearby one.
static void match_symbols(Dwfl_Module *module, const cp_symbols_question *question, const char **names) {
    for (int index = dwfl_module_getsymtab(module) - 1; index > 0; index--) {
        GElf_Sym symbol;
        GElf_Addr start;
        GElf_Word section;
        const char *name = dwfl_module_getsym_info(module, index, &symbol, &start, &section, NULL, NULL);
        int type = GELF_ST_TYPE(symbol.st_info);
        if (!name || !*name || section == SHN_UNDEF ||
            (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
            continue;
        if (type == STT_NOTYPE && *name == '$') continue; // ARM's marks of where code and data begin
        uint64_t end = start + CP_MAX(symbol.st_size, 1);
        for (size_t i = first_at_or_after(question, start); i < question->count && question->offsets[i] < end; i++)
            if (is_plainer(name, names[i])) names[i] = name;
    }
}

static void report(const cp_symbols_question *question, uint64_t offset, const char *symbol) {
    char *plain = strndup(symbol, strcspn(symbol, "@"));
    char *demangled = plain ? cplus_demangle(plain, DMGL_AUTO) : NULL;
    if (plain) question->found(question->context, offset, demangled ? demangled : plain);
    free(demangled);
    free(plain);
}

cp_function_namer cp_name_functions;

void cp_name_functions(const cp_symbols_question *question) {
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file};
    Dwfl *session = dwfl_begin(&callbacks);
    int fd = fcntl(question->fd, F_DUPFD_CLOEXEC, 0);
    Dwfl_Module *module = session && fd >= 0 ? dwfl_report_elf(session, "", question->path, fd, 0, true) : NULL;
    if (!module && fd >= 0) close(fd);
    const char **names = calloc(question->count, sizeof *names);
    if (module && names && dwfl_report_end(session, NULL, NULL) == 0 &&
        cp_text_equal(build_id_of(module), question->build_id))
        match_symbols(module, question, names);
    for (size_t i = 0; names && i < question->count; i++)
        if (names[i]) report(question, question->offsets[i], names[i]);
    free(names);
    dwfl_end(session);
}
