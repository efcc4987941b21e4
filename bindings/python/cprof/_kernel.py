"""Fits a profile that was taken inside a Jupyter kernel to the cells that ran."""

import atexit
import contextlib
import linecache
import os
import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ._cprof import Profile

if TYPE_CHECKING:
    from ._cprof import Thread

CELL_ROOT = "InteractiveShell.run_code"
TITLE = "notebook cell"
KERNEL_THREADS = ("ZMQbg/", "IPythonHistorySavingThread", "(_watch_pipe_fd)")
KERNEL_PACKAGES = {"ipykernel", "tornado", "zmq"}


def without_kernel(profile: Profile) -> Profile:
    """Leaves out the kernel's frames above each cell, and its own threads and tasks."""
    profile = profile.filter(root=CELL_ROOT, title=TITLE)
    # ipykernel flags its threads for its debugger.
    flagged = {thread.native_id for thread in threading.enumerate() if getattr(thread, "pydev_do_not_trace", False)}

    def is_kernels(thread: "Thread") -> bool:
        if thread.tasks:
            roots = profile.tree(thread=_pattern(thread), depth=1, min_percent=0, idle=True)
            return all(KERNEL_PACKAGES.intersection(Path(root.file or "").parts) for root in roots)
        return not thread.main and (thread.tid in flagged or any(name in thread.name for name in KERNEL_THREADS))

    kept = [_pattern(thread) for thread in profile.threads if thread.pid != os.getpid() or not is_kernels(thread)]
    return profile.filter(thread=kept, title=TITLE) if 0 < len(kept) < len(profile.threads) else profile


def _pattern(thread: "Thread") -> str:
    return str(thread.tid) if thread.tid else re.sub(r"[][,*]", "?", thread.name)


def write_cells(profile: Profile) -> None:
    """ipykernel names each cell as a temporary file, but writes it only for its debugger. Source views need it too."""
    for row in profile.top(0, by="file", sort="total", idle=True):
        path = Path(row.file or "")
        if path.parent.name == f"ipykernel_{os.getpid()}" and (lines := linecache.getlines(str(path))):
            with contextlib.suppress(OSError):
                _write_cell(path, "".join(lines))


def _write_cell(path: Path, source: str) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.parent.lstat().st_uid == os.geteuid():
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            atexit.register(_remove_cell, path)
            file.write(source)
        os.utime(path, (0, 0))  # a file newer than a profile is taken to have changed


def _remove_cell(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
        path.parent.rmdir()
