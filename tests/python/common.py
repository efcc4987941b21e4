import contextlib
import time

import cprof


@contextlib.contextmanager
def recorded(**options):
    """Gives an object that stands for the block's profile, once the block has ended."""

    class Later:
        def __getattr__(self, name):
            return getattr(self.profile, name)

    later = Later()
    with cprof.Session(**{"rate": 0, "auto_markers": False} | options) as session:
        yield later
    later.profile = session.profile()
    session.close()


def names(rows):
    return [row.name for row in rows]


def only(rows, name):
    (row,) = [row for row in rows if row.name == name]
    return row


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(300))
