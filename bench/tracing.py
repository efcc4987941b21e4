"""What trace mode adds to each call, beside cProfile, viztracer and a hook that does nothing."""

import cProfile
import ctypes
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import cprof

ROUNDS = 7
CALLS = 600_000


def leaf(x: int) -> int:
    return x


def middle(x: int) -> int:
    return leaf(abs(x))


def work() -> float:
    start = time.thread_time()
    for i in range(CALLS // 3):
        middle(i)
    return time.thread_time() - start


@contextmanager
def empty_hook() -> Iterator[None]:
    """A profile function in C that returns 0 at once."""
    ctypes.pythonapi.PyEval_SetProfile(ctypes.pythonapi.Py_IsNone, None)
    yield
    ctypes.pythonapi.PyEval_SetProfile(None, None)


def main(folder: str) -> None:
    tools: dict[str, Callable[[], AbstractContextManager[object]]] = {
        "plain": nullcontext,
        "empty hook": empty_hook,
        "cprof trace": lambda: cprof.Session(mode="trace"),
        "cProfile": cProfile.Profile,
    }
    try:
        from viztracer import VizTracer

        output = os.path.join(folder, "result.json")
        tools["viztracer"] = lambda: VizTracer(verbose=0, output_file=output, tracer_entries=10_000)
    except ImportError:
        print("viztracer is not installed")
    best = dict.fromkeys(tools, float("inf"))
    for _ in range(ROUNDS):
        for name, tool in tools.items():
            with tool():
                best[name] = min(best[name], work())
    print(f"Python {sys.version.split()[0]}  slowdown  ns a call")
    for name, seconds in best.items():
        print(f"{name:<13}  {seconds / best['plain']:>7.2f}x  {(seconds - best['plain']) / CALLS * 1e9:>9.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
