"""Session, and the default one. `import cprof` runs this file, so it imports only what Python has already loaded."""

import _thread
import _weakref
import atexit
import os
import sys

from . import _cprof
from ._cprof import Profile, StateError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, TypeVar

    from typing_extensions import Self

    from ._chunks import ChunkUpdate
    from ._future import Future
    from ._types import Path, Time

    F = TypeVar("F", bound=Callable[..., Any])

_lock = _thread.RLock()
_numbers = iter(range(1, 1 << 62))
_sessions: "dict[int, _weakref.ReferenceType[Session]]" = {}
_running: "set[Session]" = set()  # they record whether or not the program keeps them
_default: "Session | None" = None


class Session:
    """One window on the process's recording. Also a context manager, plain or async, and a decorator."""

    def __init__(
        self,
        rate: float = 1000,
        *,
        native: bool = True,
        threads: "str | list[str] | tuple[str, ...] | None" = None,
        categories: "str | list[str] | tuple[str, ...] | None" = None,
        children: bool = True,
        buffer: "int | str" = "64M",
        policy: str = "ring",
        duration: "Time | None" = None,
        mode: str = "sample",
        backend: str = "in_process",
        flush_timeout: "Time" = 5,
        output: "Path | None" = None,
        on_stop: "Callable[[Session], object] | None" = None,
        auto_markers: bool = True,
        **options: object,
    ) -> None:
        self._backend = backend
        self._starts = 0  # under way
        self._entries = 0  # open `with` blocks
        with _lock:
            number = next(_numbers)
        self._handle: _cprof.Handle | None = _cprof.Handle(backend, number)
        self._configure(
            rate=rate,
            native=native,
            threads=threads,
            categories=categories,
            children=children,
            buffer=buffer,
            policy=policy,
            duration=duration,
            mode=mode,
            flush_timeout=flush_timeout,
            output=output,
            on_stop=on_stop,
            auto_markers=auto_markers,
            **options,
        )
        forget = _sessions.pop
        _sessions[number] = _weakref.ref(self, lambda _: forget(number, None))

    @classmethod
    def from_config(cls, config: bytes, **options: "Any") -> "Self":
        """A session set up by a serialised Perfetto TraceConfig. The options override it."""
        session = cls(**options)
        session._open().setup(config)
        session._configure(**options)
        return session

    @property
    def state(self) -> str:
        """One of "stopped", "running" and "paused"."""
        handle = self._handle
        return handle.state() if handle else "stopped"

    def __repr__(self) -> str:
        return f"<cprof.Session {self.state if self._handle else 'closed'}>"

    def start(self, **options: object) -> "Self":
        """Begins afresh, dropping the data of an earlier run. The options stay for later runs."""
        return self._start(_cprof.Handle.start, options)

    def ensure_started(self, **options: object) -> "Self":
        """Keeps the running recording if the options are equal; otherwise starts."""
        return self._start(_cprof.Handle.ensure_started, options)

    def stop(self) -> None:
        """Flushes, stops and keeps the data."""
        if handle := self._handle:
            # From 3.12, a cProfile that came next would see the session's thread run Python, so it is left asleep.
            with _lock:
                unwatched = not self._on_stop and not self._starts and handle.state() != "stopped"
                if unwatched:
                    handle.watch_stops(False)
            try:
                handle.stop()
            finally:
                if unwatched:
                    handle.watch_stops(True)  # the stop may have been refused or interrupted
                    self._let_go_if_stopped()
                else:
                    _follow_core()  # the session must live until on_stop has had it

    def close(self) -> None:
        """Stops, and frees the data. Profiles already taken stay valid."""
        try:
            if not _cprof.in_callback():
                self.stop()
        finally:
            self._handle = None

    def pause(self) -> None:
        """Halts samples and markers."""
        self._open().pause()

    def resume(self) -> None:
        """Undoes pause(), but not pause_sampling()."""
        self._open().resume()
        _follow_core()

    def pause_sampling(self) -> None:
        """Halts samples only."""
        self._open().pause_sampling()

    def resume_sampling(self) -> None:
        """Undoes pause_sampling(), but not pause()."""
        self._open().resume_sampling()

    def wait_for_sample(self, timeout: "Time | None" = None) -> bool:
        """True after one whole sampling pass that began after the call."""
        return self._open().wait_for_sample(timeout)

    def flush(self, timeout: "Time | None" = None) -> bool:
        """A fence: after True, all that any process wrote before the call can be read."""
        return self._open().flush(timeout)

    def clear_pages(self) -> None:
        """Forgets the pages begun so far, in every process of this session."""
        self._open().clear_pages()

    def profile(self, progress: "Callable[[float, str], object] | None" = None) -> Profile:
        """A snapshot from every process. It consumes nothing."""
        return self._open().profile(progress)

    def read(self) -> "Iterator[bytes]":
        """Consumes what is recorded. The pieces of all reads of one run, joined, are a .cprof file."""
        pieces: list[bytes] = []
        self._open().read(pieces.append)
        return iter(pieces)

    def next_chunk_update(self, timeout: "Time | None" = None) -> "ChunkUpdate | None":
        """Waits until a chunk is released or destroyed, or the session stops. None after the timeout."""
        return self._open().next_chunk_update(timeout)

    def destroy_chunks(self, at_or_before: int) -> None:
        """Frees the released chunks that were done by that time, and counts their contents as overwritten."""
        self._open().destroy_chunks(at_or_before)

    def start_async(self, **options: object) -> "Future[None]":
        self._configure(**options)
        self._before_start()
        try:
            return _request(self._open().start_async, then=self._after_start)
        except BaseException:
            self._after_start()
            raise

    def stop_async(self) -> "Future[None]":
        handle = self._handle
        return _request(handle.stop_async if handle else lambda done: done(None, None), then=_follow_core)

    def flush_async(self, timeout: "Time | None" = None) -> "Future[bool]":
        return _request(self._open().flush_async, timeout)

    def profile_async(self) -> "Future[Profile]":
        return _request(self._open().profile_async)

    def save_async(self, path: "Path", last: "Time | None" = None) -> "Future[None]":
        """Writes the recording, or its last seconds, in the background while recording goes on."""
        return _request(self._open().save_async, path, last)

    # Blocks may nest or overlap, as when a decorated function recurses: the first starts, and the last stops.
    def __enter__(self) -> "Self":
        try:
            return self.ensure_started() if self._count_entry(+1) == 1 and self.state == "stopped" else self
        except BaseException:
            self._count_entry(-1)
            raise

    def __exit__(self, *error: object) -> None:
        if self._count_entry(-1) == 0:
            self.stop()

    async def __aenter__(self) -> "Self":
        if self._count_entry(+1) == 1 and self.state == "stopped":
            try:
                await self.start_async()
            except BaseException:
                if self._count_entry(-1) == 0:
                    self.stop_async()  # a cancelled start still happens
                raise
        return self

    async def __aexit__(self, *error: object) -> None:
        if self._count_entry(-1) == 0:
            await self.stop_async()

    def __call__(self, function: "F") -> "F":
        from ._decorators import decorate

        return decorate(function, lambda: self)

    def _suspend(self) -> None:
        """A decorated generator is recorded between its items too."""

    _resume = _suspend

    def _count_entry(self, change: int) -> int:
        with _lock:
            self._entries += change
            return self._entries

    def _open(self) -> _cprof.Handle:
        if handle := self._handle:
            return handle
        raise StateError("the session is closed")

    def _configure(self, **options: "Any") -> None:
        if options.pop("backend", self._backend) != self._backend:
            raise ValueError("backend is fixed when a session is made")
        on_stop = options.pop("on_stop", getattr(self, "_on_stop", None))
        if on_stop is not None and not callable(on_stop):
            raise TypeError(f"on_stop must be callable, not {type(on_stop).__name__}")
        self._open().configure(**options)
        self._on_stop: Callable[[Session], object] | None = on_stop

    def _start(self, start: "Callable[[_cprof.Handle], None]", options: "dict[str, object]") -> "Self":
        self._configure(**options)
        self._before_start()
        try:
            start(self._open())
        finally:
            self._after_start()
        return self

    def _before_start(self) -> None:
        with _lock:
            self._open().watch_stops(True)
            self._starts += 1
            _running.add(self)

    def _after_start(self) -> None:
        with _lock:
            self._starts -= 1
        self._let_go_if_stopped()

    def _let_go_if_stopped(self) -> None:
        with _lock:
            if not self._starts and self.state == "stopped":
                _running.discard(self)
        _follow_core()


def start(**options: "Any") -> Session:
    """Starts the default session afresh."""
    global _default
    session = Session(**options)
    earlier, _default = _default, session
    if earlier:
        earlier.close()
    return session.start()


def stop() -> Profile:
    """Stops the default session and returns what it recorded."""
    session = _default
    if not session:
        raise StateError("cprof.start() was not called")
    session.stop()
    return session.profile()


def run_ended(number: int) -> None:
    """Called by the core at the end of a run, on a thread of the session, unless stop() does all that is needed."""
    reference = _sessions.get(number)
    if session := reference and reference():
        session._let_go_if_stopped()
        if session._on_stop:
            session._on_stop(session)


def _request(
    send: "Callable[..., None]", *arguments: object, then: "Callable[[], None] | None" = None
) -> "Future[Any]":
    from ._future import Future

    future: Future[Any] = Future()

    def done(result: object, error: "BaseException | None") -> None:
        if then:
            then()
        if error:
            future.set_exception(error)
        else:
            future.set_result(result)

    send(done, *arguments)
    return future


def _follow_core() -> None:
    """Brings the hooks and os.environ into line with what now records."""
    with _lock:
        _cprof.update_hooks()
        # Not through os.environ itself, whose putenv() could undo a change that the core is making.
        variables = getattr(os.environ, "_data", {})
        for name, value in _cprof.environment():
            if value is None:
                variables.pop(name, None)
            else:
                variables[name] = value


def _report_error(_: object, error: "BaseException | None") -> None:
    if error:
        print(f"cprof: {error}", file=sys.stderr)


def _stop_all() -> None:
    """Finishes output files and runs stop callbacks while Python still can."""
    try:
        for session in _running.copy():
            if handle := session._handle:
                handle.stop_async(_report_error)
    finally:
        _cprof.end_callbacks()


def _forget_parent() -> None:
    """The parent goes on recording this child. Here its sessions are as if they had never started."""
    global _lock
    _lock = _thread.RLock()
    _running.clear()


atexit.register(_stop_all)
os.register_at_fork(after_in_child=_forget_parent)
