#include "sampler/rules.h"

#include <stdatomic.h>
#include <string.h>

enum { ENTRIES = 1 << 15, WAYS = 4 };

// `pc` is 0 while the words change, so a reader that sees the same pc before and after has a whole rule.
static struct {
    _Atomic uintptr_t pc;
    _Atomic uint64_t words[2];
} cache[ENTRIES];
_Static_assert(sizeof(cp_rule) == sizeof cache[0].words, "a rule is two words");

// Nearby code gets nearby entries, which keeps the pages that are touched few.
static size_t first_way(uintptr_t pc) { return ((pc >> 9) * 0x9e3779b97f4a7c15 >> 40) * 128 + (pc >> 2) % 128; }

bool cp_rule_find(uintptr_t pc, cp_rule *rule) {
    for (size_t way = first_way(pc), last = way + WAYS; way < last; way++) {
        size_t at = way % ENTRIES;
        if (cache[at].pc != pc) continue;
        uint64_t words[2] = {cache[at].words[0], cache[at].words[1]};
        memcpy(rule, words, sizeof words);
        return pc && cache[at].pc == pc;
    }
    return false;
}

void cp_rule_store(uintptr_t pc, const cp_rule *rule) {
    static size_t victims;
    size_t way = 0;
    while (way < WAYS && cache[(first_way(pc) + way) % ENTRIES].pc) way++;
    size_t at = (first_way(pc) + (way < WAYS ? way : victims++ % WAYS)) % ENTRIES;
    uint64_t words[2];
    memcpy(words, rule, sizeof words);
    cache[at].pc = 0;
    cache[at].words[0] = words[0];
    cache[at].words[1] = words[1];
    cache[at].pc = pc;
}

void cp_rules_forget(uintptr_t start, uintptr_t end) {
    for (size_t at = 0; at < ENTRIES; at++) {
        uintptr_t pc = atomic_load_explicit(&cache[at].pc, memory_order_relaxed);
        if (pc && pc >= start && pc < end) cache[at].pc = 0;
    }
}
