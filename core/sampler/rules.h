// Unwind rules by pc: how to get from a frame to its caller. The recorder learns them, and signal handlers use them.
#pragma once
#include "platform/cpu.h"

typedef enum {
    CP_RULE_NONE = 1,       // there is no unwind data
    CP_RULE_OUTERMOST = 2,  // there is no caller
    CP_RULE_CFA_LOADED = 4, // the caller's sp is loaded from the stack, plus cfa_addend
    CP_RULE_PC_AT_BASE = 8, // a signal frame: pc_offset counts from the base register, and the caller made no call
    CP_RULE_FP_AT_CFA = 16,
    CP_RULE_FP_AT_BASE = 32,
    CP_RULE_FP_LOST = 64,
    CP_RULE_PC_IN_LINK = 128,      // the caller's pc is still in the link register, on a CPU that has one
    CP_RULE_PC_FAR_FROM_CFA = 256, // pc_offset counts from the base register, in an ordinary frame
} cp_rule_flags;

#define CP_NO_FUNCTION UINT32_MAX

// The caller's sp, or CFA, is base + cfa_offset. Its pc, and its fp if this frame saved it, are loaded from the stack.
typedef struct {
    int32_t cfa_offset;
    int16_t pc_offset, fp_offset;
    uint32_t function_distance; // from the function's start to the pc
    int16_t cfa_addend;
    uint16_t base : 5, flags : 11;
} cp_rule;

// Lock-free. It may have forgotten a rule.
bool cp_rule_find(uintptr_t pc, cp_rule *rule);
// Only the recorder may call these.
void cp_rule_store(uintptr_t pc, const cp_rule *rule);
void cp_rules_forget(uintptr_t start, uintptr_t end);

// What the unwind plug-in needs to learn the rule for a pc.
typedef struct {
    uintptr_t pc;
    uintptr_t start, end, eh_frame_hdr; // of its module
    bool (*read)(void *context, uintptr_t address, void *out, size_t size);
    void *context;
} cp_rule_question;
typedef cp_rule cp_rule_learner(const cp_rule_question *question);
