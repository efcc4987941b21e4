"""Trace mode in Lua: exact counts, and the one debug hook."""

import pytest
from lua_support import LUAS, MODULE_PATH, PROGRAMS, build_module
from support import record, run, write
from synthetic import report


def calls(profile):
    return {row["name"]: row["calls"] for row in report(profile, "--sort", "calls", "-n", "0")["top"] if row["calls"]}


def run_alone(folder, source):
    script = write(folder / "app.lua", source)
    return run("lua5.4", script, cwd=folder, env={"LUA_CPATH_5_4": MODULE_PATH})


@pytest.mark.parametrize("lua", ["debian", "5.4.8"])
def test_counts_are_exact(tmp_path, lua):
    source = """
        local helper = require "helper"
        local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
        local function generate(...) for i = 1, 5 do fib(2); coroutine.yield(i) end end
        local function fails() error "x" end
        local function tail() return fib(1) end
        fib(20)
        for _ in coroutine.wrap(generate) do end
        for _ = 1, 3 do pcall(fails); tail(); helper.resume(generate) end
    """
    build_module(PROGRAMS / "helper.c", tmp_path)
    profile, _ = record(tmp_path, LUAS[lua], write(tmp_path / "app.lua", source), options=["--trace"])
    expected = {"fib": 21891 + 4 * 15 + 3, "generate": 4, "coroutine.yield": 20, "fails": 3, "tail": 3, "pcall": 3}
    assert calls(profile).items() >= expected.items()
    assert not report(profile)["problems"]


def test_a_session_traces_older_coroutines_and_gives_the_hook_back(tmp_path):
    source = """
        local function leaf() end
        local function early() while true do leaf(); coroutine.yield() end end
        local wrapped, created = coroutine.wrap(early), coroutine.create(early)
        wrapped()
        local session = require("cprof").session{ mode = "trace", rate = 0, output = "own.cprof" }:start()
        for _ = 1, 10 do wrapped(); coroutine.resume(created) end
        session:stop()
        wrapped()
        print(debug.gethook())
    """
    assert run_alone(tmp_path, source).stdout == "nil\n"
    assert calls(tmp_path / "own.cprof").items() >= {"leaf": 20, "early": 1}.items()


@pytest.mark.parametrize("order", ["hook(); start()", "start(); hook()"])
def test_the_programs_hook_wins_and_the_profile_says_so(tmp_path, order):
    source = f"""
        local session, count = require("cprof").session{{ mode = "trace", output = "own.cprof" }}, 0
        local function counts() count = count + 1 end
        local function hook() debug.sethook(counts, "", 100) end
        local function start() session:start() end
        {order}
        repeat for _ = 1, 10000 do end until os.clock() > 0.1  -- so that samples find it running
        session:stop()
        print(count >= 100 and debug.gethook() == counts)
    """
    assert run_alone(tmp_path, source).stdout == "true\n"
    assert "debug hook" in " ".join(report(tmp_path / "own.cprof")["problems"])


def test_a_trace_that_starts_elsewhere_reaches_a_busy_state(tmp_path):
    source = """
        local function leaf() end
        local session = require("cprof").session{ mode = "trace", output = "own.cprof" }
        session:start_async()
        repeat until debug.gethook() or os.clock() > 20
        for _ = 1, 10 do leaf() end
        session:stop()
    """
    run_alone(tmp_path, source)
    assert calls(tmp_path / "own.cprof")["leaf"] == 10
