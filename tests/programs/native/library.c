// A library whose one entry point spins in a static function named by the macro INNER.
#include "common.h"

#ifndef INNER
#define INNER inner
#endif

static __attribute__((noinline)) void INNER(double seconds) { spin(seconds); }

FRAME void exported(double seconds) {
    INNER(seconds);
    NO_TAIL_CALL();
}
