// Learns unwind rules from libunwind, by letting it take one step from a make-believe frame.
//
// Each register, and each word that libunwind loads from the make-believe stack, has a recognisable value. The values
// that the caller's registers end up with then spell out the rule, however the unwind data expressed it.
#include "sampler/rules.h"

#include <libunwind.h>
#include <string.h>
#include <sys/syscall.h>

// Exported for remote unwinders, but in no header.
extern int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                                              void *);

enum { MAX_LOADS = 64, MAX_HIDDEN = 64, NO_SYMBOL = -1 };

typedef struct {
    const cp_rule_question *question;
    uintptr_t function;
    unw_word_t loaded_from[MAX_LOADS];
    int loads;
    unw_word_t hidden[MAX_HIDDEN]; // bytes of unwind data that libunwind is shown as DW_CFA_nop
    int hidden_count;
    unw_word_t last_read;
    int reads;
} trial;

// Symbols are the registers, then the loads. Their values are no real addresses, and leave room for offsets.
#define SYMBOLIC UINT64_C(0x7a00000000000000)
static unw_word_t value_of(int symbol) { return SYMBOLIC + ((unw_word_t)symbol << 40) + (UINT64_C(1) << 39); }
static int symbol_of(unw_word_t value) { return value >> 48 == SYMBOLIC >> 48 ? (int)(value >> 40 & 255) : NO_SYMBOL; }
static int64_t offset_of(unw_word_t value) { return (int64_t)(value - value_of(symbol_of(value))); }

// Where a value was loaded from, or 0.
static unw_word_t source_of(const trial *state, unw_word_t value) {
    int load = symbol_of(value) - CP_REGISTER_COUNT;
    return load >= 0 && load < state->loads ? state->loaded_from[load] : 0;
}

static int read_module(trial *state, unw_word_t address, unw_word_t *value) {
    if (!state->question->read(state->question->context, address, value, sizeof *value)) return -UNW_EINVAL;
    for (int i = 0; i < state->hidden_count; i++)
        if (state->hidden[i] - address < sizeof *value) ((uint8_t *)value)[state->hidden[i] - address] = 0;
    state->last_read = address;
    state->reads++;
    return 0;
}

static int access_memory(__attribute__((unused)) unw_addr_space_t space, unw_word_t address, unw_word_t *value,
                         int writing, void *pointer) {
    trial *state = pointer;
    if (writing || state->loads == MAX_LOADS) return -UNW_EINVAL;
    if (symbol_of(address) == NO_SYMBOL) return read_module(state, address, value);
    state->loaded_from[state->loads] = address;
    *value = value_of(CP_REGISTER_COUNT + state->loads++);
    return 0;
}

static int access_register(__attribute__((unused)) unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int writing, void *pointer) {
    enum { PC = CP_REGISTER_COUNT }; // UNW_REG_IP is the link register on a CPU that has one
    if (writing || number < 0 || number > PC) return -UNW_EBADREG;
    *value = number == PC ? ((trial *)pointer)->question->pc : value_of(number);
    return 0;
}

static int find_function(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *found, int with_rules, void *pointer) {
    trial *state = pointer;
    const cp_rule_question *question = state->question;
    // Every linker writes the table's header in this one encoding.
    struct {
        uint8_t encodings[4];
        int32_t eh_frame;
        uint32_t count;
    } header;
    if (!question->read(question->context, question->eh_frame_hdr, &header, sizeof header) ||
        memcmp(header.encodings, "\x01\x1b\x03\x3b", 4) != 0)
        return -UNW_ESTOPUNWIND;
    unw_dyn_info_t table = {
        .start_ip = question->start, .end_ip = question->end, .format = UNW_INFO_FORMAT_REMOTE_TABLE};
    table.u.rti.segbase = question->eh_frame_hdr;
    table.u.rti.table_data = question->eh_frame_hdr + sizeof header;
    table.u.rti.table_len = header.count * (2 * sizeof(int32_t)) / sizeof(unw_word_t);
    if (UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, found, with_rules, pointer) < 0) return -UNW_ESTOPUNWIND;
    if (pc == question->pc) state->function = found->start_ip;
    return 0;
}

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"
static void release_function(unw_addr_space_t space, unw_proc_info_t *found, void *pointer) {}
static int no_dynamic_code(unw_addr_space_t space, unw_word_t *list, void *pointer) { return -UNW_ENOINFO; }
static int ignore_row(void *token, void *row, size_t size, unw_word_t start, unw_word_t end) { return 0; }
// NOLINTEND(misc-unused-parameters)

// Where `value` was saved, as a distance from the CFA or, with `at_base`, from the base register.
static bool saved_at(const trial *state, unw_word_t value, unw_word_t cfa, int base, int16_t *offset, bool *at_base) {
    unw_word_t source = source_of(state, value);
    // On aarch64 the saved registers are at the far end of a frame, however large it is.
    *at_base = symbol_of(source) != symbol_of(cfa) || (int16_t)(source - cfa) != (int64_t)(source - cfa);
    int64_t distance = (int64_t)(source - (*at_base ? value_of(base) : cfa));
    *offset = (int16_t)distance;
    return source && offset_of(value) == 0 && *offset == distance;
}

static cp_rule spell_out(const trial *state, unw_word_t cfa, unw_word_t pc, unw_word_t fp) {
    const cp_rule none = {.flags = CP_RULE_NONE};
    cp_rule rule = {0};
    unw_word_t address = cfa;
    if (source_of(state, cfa)) {
        rule.flags = CP_RULE_CFA_LOADED;
        rule.cfa_addend = (int16_t)offset_of(cfa);
        address = source_of(state, cfa);
    }
    int base = symbol_of(address);
    if (base == NO_SYMBOL || base >= CP_REGISTER_COUNT || offset_of(address) != (int32_t)offset_of(address))
        return none;
    rule.base = (uint8_t)base;
    rule.cfa_offset = (int32_t)offset_of(address);
    bool at_base = false;
#ifdef CP_REGISTER_LINK
    if (pc == value_of(CP_REGISTER_LINK)) rule.flags |= CP_RULE_PC_IN_LINK;
#endif
    if (!(rule.flags & CP_RULE_PC_IN_LINK) && !saved_at(state, pc, cfa, base, &rule.pc_offset, &at_base)) return none;
    if (at_base) rule.flags |= rule.flags & CP_RULE_CFA_LOADED ? CP_RULE_PC_AT_BASE : CP_RULE_PC_FAR_FROM_CFA;
    if (saved_at(state, fp, cfa, base, &rule.fp_offset, &at_base))
        rule.flags |= at_base ? CP_RULE_FP_AT_BASE : CP_RULE_FP_AT_CFA;
    else if (fp != value_of(CP_REGISTER_FP))
        rule.flags |= CP_RULE_FP_LOST;
    return rule;
}

// With a cursor of its own, which afterwards takes its pc for a return address.
static bool parses(unw_addr_space_t space, trial *state) {
    unw_cursor_t cursor;
    state->reads = 0;
    return unw_init_remote(&cursor, space, state) == 0 && unw_reg_states_iterate(&cursor, ignore_row, NULL) >= 0;
}

// Before 1.7, libunwind stops at the opcode that marks a return address as signed. We strip signatures anyway, so that
// opcode is hidden. It is the one byte, of the word where libunwind stopped, without which it gets further.
static bool hide_signing_marks(unw_addr_space_t space, trial *state) {
    enum { NEGATE_RA_STATE = 0x2d };
    for (bool whole = parses(space, state), further = true; further;) {
        uint8_t bytes[sizeof(unw_word_t)];
        unw_word_t word = state->last_read;
        int reads = state->reads;
        if (whole || state->hidden_count == MAX_HIDDEN ||
            !state->question->read(state->question->context, word, bytes, sizeof bytes))
            return whole;
        further = false;
        for (size_t i = 0; i < sizeof bytes && !further; i++) {
            if (bytes[i] != NEGATE_RA_STATE) continue;
            state->hidden[state->hidden_count++] = word + i;
            whole = parses(space, state);
            further = whole || state->reads > reads;
            state->hidden_count -= !further;
        }
    }
    return false;
}

static cp_rule take_step(unw_addr_space_t space, trial *state) {
    unw_cursor_t cursor;
    int stepped = unw_init_remote(&cursor, space, state) == 0 ? unw_step(&cursor) : -1;
    unw_word_t cfa, pc, fp = 0;
    if (!state->function || stepped <= 0 || unw_get_reg(&cursor, UNW_REG_SP, &cfa) ||
        unw_get_reg(&cursor, UNW_REG_IP, &pc))
        return (cp_rule){.flags = state->function && stepped == 0 ? CP_RULE_OUTERMOST : CP_RULE_NONE};
    unw_get_reg(&cursor, CP_REGISTER_FP, &fp);
    return spell_out(state, cfa, pc, fp);
}

// Before 1.8, libunwind makes this call as it starts.
const long cp_learner_call = UNW_VERSION < UNW_VERSION_CODE(1, 8) ? SYS_mincore : -1;

cp_rule_learner cp_learn_rule;

cp_rule cp_learn_rule(const cp_rule_question *question) {
    static unw_accessors_t accessors = {.find_proc_info = find_function,
                                        .put_unwind_info = release_function,
                                        .get_dyn_info_list_addr = no_dynamic_code,
                                        .access_mem = access_memory,
                                        .access_reg = access_register};
    static unw_addr_space_t space; // its cache is off by default
    if (!space) space = unw_create_addr_space(&accessors, 0);
    const cp_rule none = {.flags = CP_RULE_NONE};
    trial state = {question};
    cp_rule rule = space ? take_step(space, &state) : none;
    // Where it cannot parse the unwind data, libunwind guesses that the caller is in the link register or a frame
    // record.
    if (CP_SIGNS_RETURN_ADDRESSES && state.function &&
        rule.flags & (CP_RULE_NONE | CP_RULE_PC_IN_LINK | CP_RULE_CFA_LOADED))
        rule = hide_signing_marks(space, &state) ? take_step(space, &state) : none;
    rule.function_distance = state.function ? (uint32_t)(question->pc - state.function) : CP_NO_FUNCTION;
    return rule;
}
