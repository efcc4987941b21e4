#include "agent/preload.h"

#include "agent/agent.h"
#include "platform/sandbox.h"

#include <stdatomic.h>

static void expect_filter(const struct sock_fprog *filter, bool on_all_threads) {
    static atomic_bool gone; // and then no call of ours is safe
    if (gone || !cp_agent_knows_process()) return;
    cp_filter_effect effect = cp_sandbox_expect(filter, on_all_threads);
    if (effect == CP_SPARES_ALL) return;
    if (effect == CP_SPARES_PRESENT_THREADS)
        return cp_report_problem("what starts under a seccomp filter that kills on cprof's calls is not recorded");
    gone = true;
    cp_preload_recorder->step_aside("from a point on, its sandbox forbids what cprof needs");
}

void cp_preload_offer(cp_recorder_handle *handle) {
    handle->expect_filter = expect_filter;
    if (&cp_preload_recorder) cp_preload_recorder = handle;
}
