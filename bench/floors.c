// The triggers with an empty handler: the least that any exact sampler can cost a thread.
#include "platform/platform.h"
#include "platform/trigger.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static cp_trigger trigger = {-1, -1};
long interrupts;

static bool count(__attribute__((unused)) cp_interrupt_kind kind, __attribute__((unused)) uint32_t token,
                  __attribute__((unused)) void *context) {
    interrupts++;
    return false;
}

// Periods in nanoseconds, for the calling thread; 0 is off.
bool set_floor(uint64_t fine, uint64_t tick) {
    cp_interrupts_claim(count);
    return cp_trigger_set_fine(&trigger, cp_thread_id(), 0, fine) &&
           cp_trigger_set_tick(&trigger, cp_thread_id(), 0, tick);
}

static void *stay_idle(void *unused) { return pause(), unused; }

// Preloaded with FLOOR set, it gives a whole program the triggers at 1 kHz, and a second thread as any sampler needs.
__attribute__((constructor)) static void set_up(void) {
    const uint64_t interval = 1000000, tick = cp_scheduler_tick();
    if (!getenv("FLOOR")) return;
    pthread_create(&(pthread_t){0}, NULL, stay_idle, NULL);
    set_floor(tick > interval ? interval * tick / (tick - interval) : 0, interval / 100);
}
