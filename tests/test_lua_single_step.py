"""The walker runs after every machine instruction, and must give only stacks that the program can have."""

from itertools import pairwise

import pytest
from lua_support import LUAS, MODULE_PATH, PROGRAMS, build_module
from support import ROOT, run

CALLS = {
    "stepper": "all",
    "all": "calls grows collects errors callbacks switches",
    "calls": "leaf other tail varargs math.abs",
    "varargs": "select",
    "grows": "deep",
    "deep": "deep",
    "collects": "setmetatable collectgarbage",
    "collectgarbage": "[gc]",
    "[gc]": "finalizer",
    "finalizer": "leaf",
    "errors": "pcall xpcall",
    "pcall": "closes closer yields",
    "xpcall": "fails",
    "closes": "setmetatable fails",
    "closer": "leaf",
    "fails": "error",
    "error": "handler",
    "callbacks": "table.sort setmetatable index",
    "table.sort": "compare",
    "switches": "coroutine.wrap helper.resume",
    "coroutine.wrap": "outer",
    "outer": "coroutine.create coroutine.resume yields",
    "coroutine.resume": "inner",
    "inner": "pcall deep fails",
    "yields": "coroutine.yield",
    "helper.resume": "scheduled",
    "scheduled": "yields",
}
EDGES = {(caller, callee) for caller, callees in CALLS.items() for callee in callees.split()}
SCRIPT = PROGRAMS / "stepped.lua"
LINES = {
    line.split()[2].split("(")[0]: number
    for number, line in enumerate(SCRIPT.read_text().splitlines(), 1)
    if line.startswith("local function")
}


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    build_module(PROGRAMS / "helper.c", folder)
    build_module(PROGRAMS / "stepper.c", folder, f"-I{ROOT}/core", cprof=True)
    return {"LUA_CPATH_5_4": f"{MODULE_PATH};{folder}/?.so", "LD_BIND_NOW": 1}


@pytest.mark.parametrize(
    ("lua", "collector"),
    [("debian", "generational"), ("5.4.4", "incremental"), ("5.4.6", "generational"), ("5.4.8", "incremental")],
)
def test_every_instruction(modules, lua, collector):
    seen, steps, dropped = set(), 0, 0
    for line in run(LUAS[lua], SCRIPT, collector, env=modules).stdout.splitlines():
        count, stack = line.split(" ", 1)
        steps += int(count)
        if not stack:
            dropped += int(count)
            continue
        frames = [frame.rsplit(":", 1) for frame in stack.split(";")[1:-1]]
        assert [name for name, _ in frames[:2]] == ["main chunk", "stepper"], stack
        assert all(int(at) == LINES.get(name, 0) for name, at in frames[1:]), stack
        # Any allocation may collect.
        edges = set(pairwise(name for name, _ in frames[1:]))
        assert {edge for edge in edges if edge[1] != "[gc]"} <= EDGES, stack
        seen |= edges
    assert seen >= EDGES
    assert steps > 30_000
    assert dropped < 0.15 * steps  # while a stack is being moved, which this program does far more than most
