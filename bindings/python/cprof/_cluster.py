"""Both sides of cprof.dask: the plugin in each worker, and the block that gathers from them."""

import asyncio
import functools
import hashlib
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path as FilePath
from typing import TYPE_CHECKING, Any

import distributed.worker
from dask.utils import key_split
from distributed import WorkerPlugin
from distributed.protocol.pickle import dumps

from . import _cprof
from ._cprof import Error, Flow, Profile, Span, StateError, mark, merge, span
from ._session import Session

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._types import Path, Time

CLOCK_PROBES = 5

# ---- In every process: one session for each block, however many workers the process holds

_lock = threading.Lock()
_sessions: dict[str, Session] = {}
_users: dict[str, set[str]] = {}
_runners: Any = distributed.worker
_originals: dict[str, Callable[..., Any]] = {}


def _join(block: str, user: str, options: dict[str, Any]) -> None:
    with _lock:
        if block not in _sessions:
            _sessions[block] = Session(**options).start()
        _users.setdefault(block, set()).add(user)
        if not _originals:
            for name, wrap in ("_run_task_simple", _spanning), ("_run_task_async", _spanning_async):
                _originals[name] = getattr(_runners, name)
                setattr(_runners, name, functools.wraps(_originals[name])(wrap(_originals[name])))


def _leave(block: str, user: str | None = None) -> None:
    """With no `user`, all leave."""
    with _lock:
        if user and (users := _users.get(block, set()) - {user}):
            _users[block] = users
        elif block in _sessions:
            del _users[block]
            _sessions.pop(block).close()
        while _originals and not _sessions:
            setattr(_runners, *_originals.popitem())


def _flow(key: object) -> Flow:
    """The same in every process, from the task that makes a result to all that use it."""
    return Flow(int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest(), "little") | 1)


def _task_span(task: Any) -> Span:
    for dependency in task.dependencies:
        mark("dask.input", str(dependency), category="dask", flow=_flow(dependency))
    return span(str(key_split(task.key)), category="dask", flow=_flow(task.key), key=str(task.key))


def _end(task_span: Span, outcome: dict[str, Any]) -> dict[str, Any]:
    task_span.__exit__(None, outcome.get("actual_exception"), None)
    return outcome


def _spanning(run: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(task: Any, *rest: Any) -> Any:
        with _task_span(task) as task_span:
            return _end(task_span, run(task, *rest))

    return wrapper


def _spanning_async(run: Callable[..., Any]) -> Callable[..., Any]:
    async def wrapper(task: Any, *rest: Any) -> Any:
        with _task_span(task) as task_span:
            return _end(task_span, await run(task, *rest))

    return wrapper


def _machine() -> tuple[str, str]:
    """Processes that agree on this share one monotonic clock."""
    return socket.gethostname(), FilePath("/proc/sys/kernel/random/boot_id").read_text()


def _read_clock() -> tuple[tuple[str, str], int, int]:
    return _machine(), os.getpid(), time.time_ns()


async def _finish(block: str) -> Profile:
    session = _sessions[block]
    await session.stop_async()
    return await session.profile_async()


class Plugin(WorkerPlugin):
    """Records each worker, those that join later too."""

    def __init__(self, block: str, options: dict[str, Any]) -> None:
        self.name = block
        self.options = options

    def setup(self, worker: Any) -> None:
        _join(self.name, worker.address, self.options)
        worker.log_event(self.name, worker.address)

    def teardown(self, worker: Any) -> None:
        _leave(self.name, worker.address)


# ---- In the client


class ClusterSession:
    """What cprof.dask.profile() gives."""

    def __init__(self, client: Any, output: "Path | None", gather_timeout: "Time", options: dict[str, Any]) -> None:
        self._client = client
        self._output = output
        self._timeout = _cprof.parse_time("gather_timeout", gather_timeout) / 1e9
        self._options: dict[str, Any] = {"children": False} | options
        self._profile: Profile | None = None
        Session(**self._options).close()  # a wrong option raises here, and not in the workers

    def profile(self) -> Profile:
        """The client and all its workers, once the block has ended."""
        if self._profile is None:
            raise StateError("the cluster's profile is gathered when its `with` block ends")
        return self._profile

    def __enter__(self) -> "Self":
        if self._client.asynchronous:
            raise StateError("use `async with` for an asynchronous client")
        self._client.sync(self._start)
        return self

    def __exit__(self, *error: object) -> None:
        self._client.sync(self._stop)

    async def __aenter__(self) -> "Self":
        await self._client.sync(self._start)
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._client.sync(self._stop)

    async def _start(self) -> None:
        self._block = f"cprof-{uuid.uuid4().hex}"
        _join(self._block, "client", self._options)
        try:
            plugin = dumps(Plugin(self._block, self._options))
            answers = await self._client.scheduler.register_worker_plugin(
                plugin=plugin, name=self._block, idempotent=False
            )
            for address, answer in answers.items():
                if answer["status"] == "error":
                    await self._client.scheduler.unregister_worker_plugin(name=self._block)
                    raise Error(f"Dask worker {address} cannot record: {answer['exception_text']}")
        except BaseException:
            _leave(self._block)
            raise
        self._first_workers = set(answers)

    async def _run(self, address: str, function: Callable[..., Any], *arguments: object) -> Any:
        answers = await self._client.run(function, *arguments, workers=[address])
        return answers[address]

    async def _probe_clock(self, address: str) -> tuple[tuple[str, str], int, int, int]:
        """The worker's machine and pid, how far its time of day is ahead of ours, and the most that can be wrong."""
        probes = []
        for _ in range(CLOCK_PROBES):
            before = time.time_ns()
            machine, pid, there = await self._run(address, _read_clock)
            if machine == _machine():
                return machine, pid, 0, 0
            after = time.time_ns()
            probes.append(((after - before) // 2, there - (before + after) // 2))
        error, ahead = min(probes)
        return machine, pid, ahead, error

    async def _gather_from(self, address: str, seen: set[object]) -> tuple[Profile, int, int] | None:
        machine, pid, ahead, error = await self._probe_clock(address)
        if (machine, pid) in seen:
            return None
        seen.add((machine, pid))
        return await self._run(address, _finish, self._block), ahead, error

    async def _gather(self) -> tuple[list[tuple[Profile, int, int]], list[str]]:
        scheduler = self._client.scheduler
        present = sorted(await scheduler.ncores())
        joined = self._first_workers | {event for _, event in await scheduler.events(topic=self._block)}
        problems = [f"Dask worker {address} ended early: its part is missing" for address in joined - set(present)]
        seen: set[object] = {(_machine(), os.getpid())}
        requests = [asyncio.wait_for(self._gather_from(address, seen), self._timeout) for address in present]
        parts = []
        for address, answer in zip(present, await asyncio.gather(*requests, return_exceptions=True), strict=True):
            if isinstance(answer, BaseException):
                problems.append(f"Dask worker {address} gave no profile: {type(answer).__name__} {answer}".strip())
            elif answer:
                parts.append(answer)
        return parts, problems

    async def _stop(self) -> None:
        parts: list[tuple[Profile, int, int]] = []
        problems: list[str] = []
        try:
            own = await _finish(self._block)
            try:
                parts, problems = await self._gather()
                await asyncio.wait_for(self._client.scheduler.unregister_worker_plugin(name=self._block), self._timeout)
            except (OSError, asyncio.TimeoutError) as error:
                problems.append(f"The Dask cluster did not answer in full: {type(error).__name__} {error}".strip())
        finally:
            _leave(self._block)
        worst = max((error for _, _, error in parts), default=0)
        self._profile = merge(
            [own] + [profile for profile, _, _ in parts],
            offsets=["0"] + [f"{-ahead}ns" for _, ahead, _ in parts],
            problem=sorted(problems),
            note=f"The hosts' clocks are aligned to within {worst / 1e6:.2f} ms" if worst else None,
        )
        if self._output is not None:
            self._profile.save(self._output)
