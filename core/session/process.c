// What a process does about cprof's environment variables as it starts.
#include "control/agent.h"
#include "session/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// It lasts until the process exits, which stops it.
static void record_to(const char *output) {
    static cprof_session *session;
    char path[PATH_MAX];
    cp_expand_path(output, getpid(), path, sizeof path);
    if (!(session = cprof_session_create(CPROF_BACKEND_IN_PROCESS)) ||
        cp_session_set(session, &(cp_setting){"output", path}, 1) != CPROF_OK ||
        cprof_session_start(session) != CPROF_OK)
        dprintf(STDERR_FILENO, "cprof: CPROF_OUTPUT: %s\n", cprof_last_error());
}

void cp_join_from_environment(void) {
    static atomic_flag done = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&done)) return;
    const char *addresses = secure_getenv(CP_CONTROL_VARIABLE), *output = secure_getenv("CPROF_OUTPUT");
    for (cp_text item; addresses && cp_next_item(&addresses, ',', &item);) {
        char address[CP_ADDRESS_SIZE];
        snprintf(address, sizeof address, "%.*s", (int)item.size, item.data);
        cp_agent_join(address, CP_JOIN_TIMEOUT); // a controller that has gone is no fault of the program's
    }
    if (output && *output) record_to(output);
}
