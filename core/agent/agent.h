// The agent: the recorder's thread, which runs this process's recording for the controllers that it is linked to.
// It never needs anything of the program, such as the GIL. It ends with its last link, and starts again after fork.
#pragma once
#include "cprof.h"

// Links to the controller at `address`, and waits until recording has begun. After the timeout it still may.
cprof_status cp_agent_join(const char *address, uint64_t timeout);
// Keeps an idle link to the daemon at that absolute path, whenever it is there. Waits for the first attempt, and for
// the recordings that the daemon has this process join. With no timeout it waits only until it has connected, so that
// a program may give up its privileges next.
cprof_status cp_agent_stand_by(const char *socket, uint64_t timeout);
// Waits until that link has gone, and with it the thread if it was the last.
void cp_agent_wait_until_left(const char *address, uint64_t timeout);
// Sends all that is left to every controller, as the process exits. The agent arranges this for exit() itself.
void cp_agent_finish(int status);

// False in a child that no fork handler has seen.
bool cp_agent_knows_process(void);

// Adds a line to the problems of every profile of this process, present and future. Repeats are dropped.
void cp_report_problem(const char *text);
// As cprof_session_clear_pages, in every session that records this process.
void cp_clear_pages(void);

// How long a new process waits for its controller.
#define CP_JOIN_TIMEOUT UINT64_C(250000000)
