from typing import NamedTuple


class ChunkUpdate(NamedTuple):
    """A session's buffer, over all its processes. A chunk is released when its writing ends, at its "done" time."""

    unreleased_bytes: int
    released_bytes: int
    released_chunks: int
    oldest_done: int  # 0 when no chunk is released
    newest_done: int
    final: bool  # the session has stopped
