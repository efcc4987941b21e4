"""A profile in a notebook: the viewer, a static picture, and text."""

import html

from ._cprof import Profile
from ._kernel import write_cells

# The sandbox keeps the page away from the notebook's own document, cookies and server.
FRAME = (
    '<iframe title="cprof" sandbox="allow-scripts" style="width: 100%; height: 720px; border: 0" srcdoc="{}"></iframe>'
)


def profile_bundle(profile: Profile, weight: str | None = None) -> dict[str, str]:
    write_cells(profile)
    return {
        "text/html": FRAME.format(html.escape(profile.export(".html", weight=weight).decode())),
        "image/svg+xml": profile.export(".svg", weight=weight).decode(),
        "text/plain": profile.report(weight=weight),
    }
