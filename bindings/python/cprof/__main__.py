"""`python -m cprof` becomes the command."""

import os
import signal
import sys

from . import get_include

if __name__ == "__main__":
    # Python ignores these two, and the profiled program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.environ["CPROF_PYTHON"] = sys.executable
    command = os.path.join(os.path.dirname(get_include()), "bin", "cprof")
    os.execv(command, [command, *sys.argv[1:]])
