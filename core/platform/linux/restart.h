// cprof's signals never interrupt a system call, but one may be handled just as something else has. The handler would
// then decide what becomes of the call. These give it the fate that it has in a plain run.
#pragma once
#include <stdbool.h>
#include <ucontext.h>

// The first handler to be delivered decides whether the call starts again, and cprof's comes before the program's.
// This ends the call with EINTR, if the program's would have. Call it first: another thread may take that signal.
// True if the context is at a call, and no pending signal explains that.
bool cp_call_end_for_pending_signal(ucontext_t *context, int ours);
// For when it does not, and the tick fell in the kernel. A handler that blocks a signal hands it to the process's other
// threads, so this ends the call if any signal that one of them could have taken would have ended it.
void cp_call_end_for_taken_signal(ucontext_t *context, int ours);

// After a stop, the kernel means to resume a timed wait, and forgets how when any handler returns. So this waits out
// the rest inside the handler, with the signal `ours` blocked. Call it last.
void cp_call_resume_timed_wait(ucontext_t *context, int ours);
// restart_syscall ignores its arguments, but /proc shows them. After this one come the program's sp and pc.
#define CP_RESUMED_WAIT 0x6370726f66L
