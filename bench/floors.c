// The triggers with an empty handler: the least that any exact sampler can cost a thread.
#include "platform/platform.h"
#include "platform/trigger.h"

static cp_trigger trigger = {-1, -1};
long interrupts;

static void count(__attribute__((unused)) cp_interrupt_kind kind, __attribute__((unused)) uint32_t token,
                  __attribute__((unused)) void *context) {
    interrupts++;
}

// Periods in nanoseconds, for the calling thread; 0 is off.
bool set_floor(uint64_t fine, uint64_t tick) {
    cp_interrupts_claim(count);
    return cp_trigger_set_fine(&trigger, cp_thread_id(), 0, fine) &&
           cp_trigger_set_tick(&trigger, cp_thread_id(), 0, tick);
}
