// Flow ids that no other process will use by chance.
#include "base/map.h"
#include "cprof.h"
#include "platform/platform.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static uint64_t process_salt;
static _Atomic uint64_t flows_made;

static void choose_salt(void) { process_salt = cp_mix(cp_mix((uint64_t)getpid(), cp_unix_now()), cp_now()); }

__attribute__((constructor(110))) static void set_up(void) {
    choose_salt();
    pthread_atfork(NULL, NULL, choose_salt);
}

static cprof_flow salted(uint64_t salt, uint64_t value) {
    uint64_t id = cp_mix(salt, value);
    return id ? id : 1;
}

cprof_flow cprof_flow_new(void) {
    return salted(~process_salt, atomic_fetch_add_explicit(&flows_made, 1, memory_order_relaxed));
}
cprof_flow cprof_flow_process_scoped(uint64_t value) { return salted(process_salt, value); }
cprof_flow cprof_flow_from_pointer(const void *pointer) { return salted(process_salt, (uintptr_t)pointer); }
