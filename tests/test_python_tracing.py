"""Trace mode counts every call of a Python program exactly."""

import json
import pstats
import textwrap

import pytest
from support import CPROF, PYTHON, PYTHON_VERSIONS, python, record, run

every_version = pytest.mark.parametrize("version", PYTHON_VERSIONS)

PRELUDE = """\
import cprof, json, sys, threading, time
def counts(profile): return {row.name: row.calls for row in profile.top(10**6, sort="calls") if row.calls}
def leaf(): pass
def work(times):
    for _ in range(times): leaf()
"""


def output_of(folder, interpreter, source):
    (folder / "program.py").write_text(PRELUDE + textwrap.dedent(source))
    result = run(interpreter, "program.py", cwd=folder)
    assert result.stderr == ""
    return json.loads(result.stdout)


def traced(folder, interpreter, source):
    (folder / "program.py").write_text(textwrap.dedent(source))
    path, _ = record(folder, interpreter, "program.py", options=["--trace"])
    query = "profile = cprof.load(sys.argv[1]); print(json.dumps([counts(profile), list(profile.problems)]))"
    return path, *json.loads(run(PYTHON, "-c", PRELUDE + query, path).stdout)


@every_version
def test_every_kind_of_call_in_every_thread_and_child(tmp_path, version):
    source = """
        def first(): pass
        first()
        import asyncio, math, os, subprocess, sys, threading, zlib
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def fails(): raise ValueError
        def key(x): return x
        def numbers(): yield from range(5)
        async def task(): await asyncio.sleep(0), await asyncio.sleep(0)
        async def tasks(): await asyncio.gather(*[task() for _ in range(7)])
        class Thing:
            def __init__(self): pass
        def in_thread(): pass
        def forked(): pass
        def deep(n): return deep(n - 1) if n else 0

        fib(20)
        for _ in range(300):
            try: fails()
            except ValueError: Thing()
            try: math.acos(2)
            except ValueError: zlib.adler32(b"")
            bytearray().zfill(1)
        sorted(range(50), key=key)
        for _ in range(3): list(numbers())
        asyncio.run(tasks())
        deep(900)
        if not os.fork():
            for _ in range(11): forked()
            sys.exit()
        os.wait()
        threads = [threading.Thread(target=lambda: [in_thread() for _ in range(1000)]) for _ in range(20)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        subprocess.run([sys.executable, "-c", "def spawned(): pass\\nspawned(), spawned()"])
    """
    _, calls, problems = traced(tmp_path, python(version), source)
    expected = {
        **{"first": 1, "fib": 21891, "key": 50, "numbers": 3, "task": 7, "deep": 901},
        **dict.fromkeys(["fails", "Thing.__init__", "math.acos", "zlib.adler32", "bytearray.zfill"], 300),
        **{"in_thread": 20_000, "forked": 11, "spawned": 2},
    }
    assert {name: calls.get(name) for name in expected} == expected
    assert not [problem for problem in problems if "call" in problem]


def test_the_report_and_pstats_have_counts_callers_and_times(tmp_path):
    source = """
        import time
        def nap(): time.sleep(0.01)
        def often():
            for _ in range(12): nap()
        def seldom(): nap()
        often(), seldom()
        for _ in range(123_456): len("")
    """
    path, *_ = traced(tmp_path, PYTHON, source)
    assert "calls" in run(CPROF, "report", path).stdout
    run(CPROF, "convert", path, tmp_path / "out.pstats")
    entries = {key[2]: entry for key, entry in pstats.Stats(str(tmp_path / "out.pstats")).stats.items()}
    _, calls, _, total, callers = entries["nap"]
    assert calls == 13 and 0.13 <= total < 0.6
    assert {key[2]: entry[0] for key, entry in callers.items()} == {"often": 12, "seldom": 1}


@every_version
def test_sessions_count_only_their_own_windows_and_the_hooks_go(tmp_path, version):
    source = """
        def scenario():
            work(1)
            with cprof.Session(mode="trace") as outer, cprof.Session() as sampling:
                go.set(), done.wait()
                work(10)
                with cprof.Session(mode="trace", rate=0) as inner: work(100)
                outer.pause()
                work(1000)
                outer.resume()
                work(10_000)
            work(100_000)
            print(json.dumps([[counts(s.profile()).get("leaf") for s in (outer, inner, sampling)], tools()]))
        def tools(): return [sys.monitoring.get_tool(i) for i in range(6)] if hasattr(sys, "monitoring") else []
        go, done = threading.Event(), threading.Event()
        threading.Thread(target=lambda: (go.wait(), work(3), done.set())).start()
        thread = threading.Thread(target=scenario)
        thread.start()
        thread.join()
    """
    leaves, tools = output_of(tmp_path, python(version), source)
    assert leaves == [10_113, 100, None]
    assert not any(tools)


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.15"])
@pytest.mark.parametrize("order", ["other, session", "session, other"])
def test_cprofile_keeps_working_and_any_gap_is_stated(tmp_path, version, order):
    source = f"""
        import cProfile
        session, other = cprof.Session(mode="trace"), cProfile.Profile()
        with {order}: work(100), session.flush()
        theirs = [entry.callcount for entry in other.getstats() if entry.code is leaf.__code__]
        print(json.dumps([theirs, counts(session.profile()).get("leaf"), list(session.profile().problems)]))
    """
    theirs, ours, problems = output_of(tmp_path, python(version), source)
    assert theirs == [100]
    if version in ("3.10", "3.11"):
        assert any("profile function" in problem for problem in problems)
    else:
        assert ours == 100 and not problems


def test_counts_stay_exact_among_more_paths_than_a_tree_holds(tmp_path):
    source = """
        def left(n): return (left(n - 1), right(n - 1)) if n else None
        def right(n): return (left(n - 1), right(n - 1)) if n else None
        left(16)
    """
    _, calls, problems = traced(tmp_path, python("3.13"), source)
    assert (calls["left"], calls["right"], problems) == (2**16, 2**16 - 1, [])


def test_greenlets_are_counted(tmp_path):
    source = """
        from greenlet import greenlet
        def hop(other): other.switch()
        def left_loop():
            for _ in range(5000): hop(right)
        def right_loop():
            while True: hop(left)
        left, right = greenlet(left_loop), greenlet(right_loop)
        left.switch()
    """
    assert traced(tmp_path, PYTHON, source)[1]["hop"] == 10_000
