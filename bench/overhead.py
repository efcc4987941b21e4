"""What sampling costs a running program, from blocks with recording on and off, beside the triggers' floors."""

import ast
import ctypes
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import cprof
from measure import BUILD, WORKLOADS, in_blocks, print_table

SECONDS = 15
Work = Callable[[], object]


def loop_body(name: str) -> tuple[Work, dict[str, Any]]:
    """Runs a workload up to its timed loop, and returns one turn of that."""
    steps = ast.parse((WORKLOADS / name).read_text()).body
    last = max(index for index, step in enumerate(steps) if isinstance(step, ast.For))
    names: dict[str, Any] = {}
    exec(compile(ast.Module(steps[:last], []), name, "exec"), names)
    turns = 2000 if name == "torn.py" else 1
    turn = compile(f"for _ in range({turns}): " + "; ".join(map(ast.unparse, steps[last].body)), name, "exec")  # type: ignore[attr-defined]
    return lambda: exec(turn, names), names


def recording(name: str, work: Work, rate: int = 1000) -> list[object]:
    with cprof.Session(rate=rate) as session:
        slowdown, cpu = in_blocks(work, lambda on: session.resume() if on else session.pause(), SECONDS)
    return [name, f"{session.profile().stats.rate:,.0f} Hz", slowdown, cpu]


def floor(name: str, work: Work, fine: int, tick: int) -> list[object]:
    floors = ctypes.CDLL(str(BUILD / "bench/floors.so"))
    interrupts = ctypes.c_long.in_dll(floors, "interrupts")

    def switch(on: bool) -> None:
        floors.set_floor(ctypes.c_uint64(fine * on), ctypes.c_uint64(tick * on))

    switch(True)
    interrupts.value, start = 0, time.thread_time()
    while time.thread_time() < start + 0.5:
        work()
    return [name, f"{interrupts.value / (time.thread_time() - start):,.0f} Hz", *in_blocks(work, switch, SECONDS)]


def at_depth(depth: int, work: Work) -> object:
    return at_depth(depth - 1, work) if depth else work()


def main() -> None:
    calls, _ = loop_body("calls.py")
    tick = round(time.clock_getres(6) * 1e9)  # of CLOCK_MONOTONIC_COARSE
    fine = tick * 1_000_000 // max(tick - 1_000_000, 1)
    mixed, _ = loop_body("mixed.py")
    rows = [
        ["", "rate", "slowdown", "CPU"],
        floor("control: off against off", calls, 0, 0),
        floor("floor: perf event, empty handler", calls, 1_000_000, 0),
        floor("floor: ticks and perf event, empty handler", calls, fine, 10_000),
        recording("calls.py", calls),
        floor("floor on mixed.py", mixed, fine, 10_000),
        recording("mixed.py", mixed),
        recording("torn.py", loop_body("torn.py")[0]),
        recording("calls.py at 100 Hz", calls, 100),
        floor("floor at 10 kHz", calls, 100_000, 0),
        recording("calls.py at 10 kHz", calls, 10_000),
    ]
    sys.setrecursionlimit(2000)
    rows.append(recording("calls.py at depth 1,000", lambda: at_depth(960, calls)))
    beside_parked, names = loop_body("idle_threads.py")
    rows.append(recording("idle_threads.py: 200 parked threads", beside_parked))
    for _ in range(800):
        threading.Thread(target=names["park"], args=[10]).start()
    rows.append(recording("1,000 parked threads", beside_parked))
    names["done"].set()
    print_table(rows)


main()
