"""A profile in a notebook: the viewer, a static picture, and text."""

import atexit
import contextlib
import html
import linecache
import os
from pathlib import Path

from ._cprof import Profile

# The sandbox keeps the page away from the notebook's own document, cookies and server.
FRAME = (
    '<iframe title="cprof" sandbox="allow-scripts" style="width: 100%; height: 720px; border: 0" srcdoc="{}"></iframe>'
)


def write_cells(profile: Profile) -> None:
    """ipykernel names each cell as a temporary file, but writes it only for its debugger. Source views need it too."""
    for row in profile.top(0, by="file", sort="total", idle=True):
        path = Path(row.file or "")
        if path.parent.name == f"ipykernel_{os.getpid()}" and (lines := linecache.getlines(str(path))):
            with contextlib.suppress(OSError):
                write_cell(path, "".join(lines))


def write_cell(path: Path, source: str) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.parent.lstat().st_uid == os.geteuid():
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            atexit.register(remove_cell, path)
            file.write(source)


def remove_cell(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
        path.parent.rmdir()


def profile_bundle(profile: Profile, weight: str | None = None) -> dict[str, str]:
    write_cells(profile)
    return {
        "text/html": FRAME.format(html.escape(profile.export(".html", weight=weight).decode())),
        "image/svg+xml": profile.export(".svg", weight=weight).decode(),
        "text/plain": profile.report(weight=weight),
    }
