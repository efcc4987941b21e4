#include "sampler/ledger.h"

#include "base/bytes.h"

// Whole grains from `from` to `to`, or 0. Clocks read one after the other can seem to go back a little.
static uint64_t since(const cp_ledger *ledger, uint64_t from, uint64_t to) {
    int64_t difference = (int64_t)(to - from);
    return difference > 0 ? (uint64_t)difference / ledger->grain * ledger->grain : 0;
}

uint64_t cp_ledger_off_owed(const cp_ledger *ledger, uint64_t time, uint64_t cpu) {
    return since(ledger, ledger->off, time - cpu);
}

void cp_ledger_note_queued(cp_ledger *ledger, uint64_t time, uint64_t cpu, uint64_t queued, bool to_running) {
    uint64_t share = CP_MIN(since(ledger, ledger->queued, queued), cp_ledger_off_owed(ledger, time, cpu));
    ledger->queued = to_running ? ledger->queued + share : queued;
    if (!to_running) return;
    ledger->off += share;
    ledger->carried.wall += share;
}

// Fine periods that gave no interrupt ended in the kernel, and are not the user code's.
static void set_aside_missed(cp_ledger *ledger, cp_cause cause, uint64_t cpu, uint64_t period) {
    if (cause != CP_CAUSE_TICK && period && ledger->period_end && cpu > ledger->period_end) {
        // A period that ends just now may be about to interrupt. One that took too long held context switches.
        uint64_t elapsed = cpu - ledger->period_end, margin = period / 32, missed = 0;
        if (elapsed > period + margin)
            missed = cause == CP_CAUSE_PERIOD ? elapsed - period : (elapsed - margin) / period * period;
        uint64_t share = since(ledger, 0, missed);
        ledger->period_end += missed;
        ledger->cpu += share;
        ledger->kernel += share;
    }
    if (cause == CP_CAUSE_PERIOD) ledger->period_end = cpu;
    if (cause == CP_CAUSE_TICK) ledger->period_end = 0;
}

uint64_t cp_ledger_unclaimed(cp_ledger *ledger, uint64_t cpu, uint64_t period) {
    set_aside_missed(ledger, CP_CAUSE_KERNEL_TICK, cpu, period);
    // Earlier samples may have had part of the missed periods, which later ones would have made good.
    uint64_t ahead = CP_MIN(since(ledger, cpu, ledger->cpu), ledger->kernel), unclaimed = ledger->kernel - ahead;
    ledger->cpu -= ahead;
    ledger->kernel = 0;
    return unclaimed;
}

uint64_t cp_ledger_reach_of_tick(const cp_ledger *ledger, uint64_t cpu, uint64_t ticked, uint64_t tick) {
    return ticked ? CP_MIN(CP_MAX(ledger->cpu + ticked, cpu - CP_MIN(tick, cpu)), cpu) : cpu;
}

cp_share cp_ledger_running(cp_ledger *ledger, cp_cause cause, uint64_t cpu, uint64_t period) {
    set_aside_missed(ledger, cause, cpu, period);
    bool in_kernel = cause == CP_CAUSE_KERNEL_TICK;
    uint64_t own = in_kernel && ledger->period_end ? 0 : since(ledger, ledger->cpu, cpu);
    ledger->cpu += own;
    if (in_kernel || cause == CP_CAUSE_TICK) own += ledger->kernel, ledger->kernel = 0;
    if (!own && cause != CP_CAUSE_TICK) return (cp_share){0};
    cp_share share = {own + ledger->carried.wall, own + ledger->carried.cpu};
    ledger->carried = (cp_share){0};
    return share;
}

cp_share cp_ledger_waiting(cp_ledger *ledger, uint64_t time, uint64_t cpu) {
    uint64_t owed = cp_ledger_off_owed(ledger, time, cpu);
    ledger->off += owed;
    return (cp_share){owed, 0};
}

void cp_ledger_carry(cp_ledger *ledger, cp_share share) {
    ledger->carried.wall += share.wall;
    ledger->carried.cpu += share.cpu;
}
