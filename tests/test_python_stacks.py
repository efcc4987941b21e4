"""Python's stacks, as `cprof run` records them from real programs."""

import json
import textwrap

import pytest
from support import (
    BUILD,
    CPROF,
    PYTHON,
    PYTHON_VERSIONS,
    ROOT,
    SPIN,
    WORKLOADS,
    compile_c,
    in_order,
    names,
    python,
    record,
    run,
    stacks,
)

every_version = pytest.mark.parametrize("version", [*PYTHON_VERSIONS, "debian"])


def profile(folder, interpreter, source, **options):
    """Records a program that may call spin(), and must print nothing to stderr."""
    (folder / "program.py").write_text(SPIN + textwrap.dedent(source))
    path, result = record(folder, interpreter, "program.py", **options)
    assert result.stderr == ""
    return path, result.stdout


def python_names(stack):
    return names([frame for frame in stack if frame[-1] == ")" or frame[0] == "["])


def share(found, test):
    return sum(seconds for stack, seconds in found.items() if test(stack)) / found.total


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    def build(version):
        folder = tmp_path_factory.getbasetemp() / f"layers-{version}"
        if not folder.exists():
            folder.mkdir()
            include = run(python(version), "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout
            options = "-shared", "-fPIC", "-fomit-frame-pointer", f"-I{include.strip()}"
            compile_c(ROOT / "tests/walker/layers.c", folder / "layers.so", *options)
        return {"PYTHONPATH": folder}

    return build


@every_version
def test_no_stack_is_torn(tmp_path, version):
    program = tmp_path / "torn.py"
    program.write_text((WORKLOADS / "torn.py").read_text().replace("1_000_000", "150_000"))
    path, _ = record(tmp_path, python(version), program, options=["--rate", "10000"])
    inside = (python_names(stack) for stack in stacks(path) if "torn.py" in "".join(stack))
    # A sample in the loader's lazy binding has a cut among its native frames.
    chains = {tuple(name for name in chain if name not in ("[kernel]", "[truncated]")) for chain in inside}
    true = {("<module>", *(f"{side}_{i + 1}" for i in range(n))) for side in ("left", "right") for n in range(5)}
    assert {chain for chain in chains if "[gc]" not in chain} <= true
    assert {chain[-1] for chain in chains} >= {"left_4", "right_4"}


@every_version
def test_python_and_c_are_in_true_order(tmp_path, version, layers):
    source = """
        import layers
        def leaf(): layers.hold(0.002)
        def inner(): leaf()
        def outer(): layers.call(inner)
        for _ in range(100): outer()
    """
    path, _ = profile(tmp_path, python(version), source, env=layers(version))
    found = stacks(path).under("burn")
    order = "<module>", "outer", "layers.call", "relay", "inner", "leaf", "layers.hold", "burn"
    assert found.total > 0.1
    assert share(found, lambda stack: in_order(stack, *order)) >= 0.99


@pytest.mark.parametrize("version", ["3.10", "debian", "3.13", "3.14t", "3.15"])
def test_each_kind_of_time_gets_its_share(tmp_path, version, layers):
    source = """
        import json, layers
        def bytecode(): spin(0.3)
        def with_gil(): layers.hold(0.3)
        def without_gil(): layers.release(0.3)
        def asleep(): time.sleep(0.3)
        spent = {}
        for part in bytecode, with_gil, without_gil, asleep:
            start = time.perf_counter()
            part()
            spent[part.__name__] = time.perf_counter() - start
        print(json.dumps(spent))
    """
    path, output = profile(tmp_path, python(version), source, env=layers(version))
    spent, wall, cpu = json.loads(output), stacks(path), stacks(path, "--weight", "cpu")
    total = sum(wall.under(name).total for name in spent)
    for name, seconds in spent.items():
        assert wall.under(name).total / total == pytest.approx(seconds / sum(spent.values()), abs=0.02), name
    assert cpu.under("asleep").total < 0.01
    assert share(wall.under("asleep"), lambda stack: "time.sleep" in names(stack)) > 0.95


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_a_long_c_call_is_billed_to_its_own_line(tmp_path, version, layers):
    source = "import layers\nlayers.hold(0.1)\nlayers.release(0.2)\nprint()"
    found = stacks(profile(tmp_path, python(version), source, env=layers(version))[0], "--lines").under("burn")
    for name, line in ("layers.hold", 7), ("layers.release", 8):
        assert {stack[0] for stack in found.under(name)} == {f"<module> ({tmp_path}/program.py:{line})"}


@pytest.mark.parametrize("version", ["3.14", "3.15"])
@pytest.mark.parametrize("variable", ["PYTHON_JIT", "PYTHONPERFSUPPORT"])
def test_python_frames_are_kept_where_native_unwinding_fails(tmp_path, version, variable):
    source = """
        import contextlib, os
        def inner(n):
            total = 0
            for i in range(n): total += i % 7
        def outer():
            while time.thread_time() < 0.3: inner(5000)
        outer()
        with contextlib.suppress(OSError): os.remove(f"/tmp/perf-{os.getpid()}.map")
    """
    found = stacks(profile(tmp_path, python(version), source, env={variable: 1})[0], "--weight", "cpu")
    assert found.under("inner").total > 0.15
    assert share(found.under("inner"), lambda stack: in_order(stack, "<module>", "outer", "inner")) == 1


@every_version
def test_names_and_lines(tmp_path, version):
    source = """
        import functools, random, socket, threading, zlib
        from concurrent.futures import ThreadPoolExecutor

        def decorated(function):
            @functools.wraps(function)
            def wrapper(): return function()
            return wrapper

        class Größe:
            class Inner:
                @staticmethod
                @decorated
                def 測定():
                    spin(0.03)
                    spin(0.03)

        def renames():
            time.sleep(0.03)
            threading.current_thread().name = "renamed"
            time.sleep(0.05)

        Größe.Inner.測定()
        zlib.compress(random.randbytes(2_000_000))
        [random.random() for _ in range(200_000)].sort()
        ours, theirs = socket.socketpair()
        threading.Timer(0.05, theirs.send, [b"x"]).start()
        ours.recv(1)
        threading.Thread(target=spin, args=[0.05], name="büsy").start()
        threading.Thread(target=renames).start()
        with ThreadPoolExecutor(1, "pool") as pool: pool.submit(spin, 0.05)
    """
    path, _ = profile(tmp_path, python(version), source)
    found = stacks(path, "--lines", "--by-thread", "--idle")
    frames = {frame for stack in found for frame in stack}
    program = tmp_path / "program.py"
    assert {f"Größe.Inner.測定 ({program}:{line})" for line in (20, 21)} <= frames
    assert f"decorated.<locals>.wrapper ({program}:12)" in frames
    assert {"zlib.compress", "list.sort", "socket.recv", "time.sleep", "Thread.run"} <= set(names(frames))
    assert {f"[thread {name}]" for name in ("MainThread", "büsy", "renamed", "pool_0")} <= frames


@pytest.mark.parametrize("version", ["3.13", "3.15"])
def test_helpers_are_not_named_after_methods_that_share_them(tmp_path, version):
    source = """
        import re
        def work():
            for i in range(300_000): repr(i / 7), (i << 40) + (i << 41), re.sub("a", "b", "banana"), max(i, 1)
        work()
    """
    path, _ = profile(tmp_path, python(version), source, options=["--rate", "10000"])
    seen = {name for stack in stacks(path).under("work") for name in names(stack)}
    assert "repr" in seen and seen & {"Pattern.sub", "Pattern.sub/subn", "Pattern.subn/sub"}
    assert not seen & {"float.hex", "abs", "divmod", "Pattern.subn", "min"}


def test_ufuncs_are_not_named_after_a_method_that_shares_their_code(tmp_path):
    source = """
        import numpy
        values = numpy.ones(100_000)
        def work():
            for _ in range(2000): values * values
        work()
    """
    found = stacks(profile(tmp_path, PYTHON, source)[0]).under("work")
    assert found.total > 0.02 and not found.under("ufunc.outer")


def test_naming_code_calls_no_other_users_free_function(tmp_path):
    source = """
        import ctypes
        freed = []
        function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(freed.append)
        ctypes.pythonapi._PyEval_RequestCodeExtraIndex(function)
        exec("lambda: 0")
        print(freed)
    """
    assert profile(tmp_path, python("3.10"), source)[1] == "[]\n"


def test_code_that_was_loaded_before_cprof_has_qualified_names(tmp_path):
    source = """
        class Early:
            def method(self): (lambda: spin(0.05))()
        import cprof
        with cprof.Session() as session: Early().method()
        session.profile().save("early.cprof")
    """
    (tmp_path / "early.py").write_text(SPIN + textwrap.dedent(source))
    run(python("3.10"), "early.py", cwd=tmp_path)
    assert stacks(tmp_path / "early.cprof").under("Early.method").under("Early.method.<locals>.<lambda>").total > 0.03


@every_version
def test_collections_have_a_frame_on_their_own_thread(tmp_path, version):
    source = """
        import gc, threading
        class Slow:
            def __del__(self): time.sleep(0.1)
        def collects():
            gc.collect()
            cycle = Slow()
            cycle.self = cycle
            del cycle
            gc.collect()
        def bystander(): spin(0.2)
        gc.disable()
        heap = [[] for _ in range(300_000)]
        threading.Thread(target=bystander).start()
        collects()
    """
    found = stacks(profile(tmp_path, python(version), source)[0])
    assert share(found.under("Slow.__del__"), lambda stack: in_order(stack, "collects", "[gc]", "Slow.__del__")) == 1
    assert share(found.under("collects"), lambda stack: "[gc]" in names(stack)) > 0.9
    assert not found.under("bystander").under("[gc]")


@every_version
def test_samples_know_the_gil_and_the_page(tmp_path, version, layers):
    source = """
        import collections, contextvars, cprof, json, layers, threading
        def holder(): layers.hold(0.2)
        def waiter():
            ready.set()
            time.sleep(0.05)
        def releaser(): layers.release(0.1)
        def paged():
            with cprof.page("one"):
                spin(0.05)
                time.sleep(0.15)
        for number in range(500): contextvars.ContextVar(str(number)).set(number)
        ready = threading.Event()
        with cprof.Session() as session:
            thread = threading.Thread(target=waiter)
            thread.start()
            ready.wait()
            time.sleep(0.01)
            holder()
            thread.join()
            releaser()
            paged()
        session.profile().save("own.cprof")
        seconds = collections.Counter()
        for sample in session.profile().samples:
            for frame in sample.stack: seconds[f"{frame.name} {sample.gil or 'unneeded'}"] += sample.wall / 1e9
        print(json.dumps(seconds))
    """
    (tmp_path / "program.py").write_text(SPIN + textwrap.dedent(source))
    seconds = json.loads(run(python(version), "program.py", cwd=tmp_path, env=layers(version)).stdout)
    if version.endswith("t"):
        assert not [key for key in seconds if key.endswith(("holding", "waiting"))]
    else:
        assert seconds["holder holding"] > 0.15
        assert seconds["waiter waiting"] > 0.08
        assert seconds["waiter unneeded"] > 0.02
    assert seconds["releaser unneeded"] > 0.07
    paged = stacks(tmp_path / "own.cprof", "--page", "one")
    assert paged.under("spin").total > 0.03 and paged.under("time.sleep").total > 0.03
    assert share(paged, lambda stack: "paged" in names(stack)) > 0.95


def test_a_waiting_task_keeps_its_page(tmp_path):
    source = """
        import asyncio, cprof
        async def paged():
            with cprof.page("one"): await asyncio.sleep(0.4)
        async def other(): await asyncio.sleep(0.4)
        async def main(): await asyncio.gather(paged(), other())
        asyncio.run(main())
    """
    found = stacks(profile(tmp_path, PYTHON, source)[0], "--page", "one")
    assert found.under("paged").total > 0.25 and not found.under("other")


@pytest.mark.parametrize("version", ["3.10", "debian", "3.13", "3.14t", "3.15"])
def test_freeing_a_local_on_return_is_billed(tmp_path, version):
    source = """
        import gc
        gc.disable()
        def frees(big): pass
        def caller(): frees(box.pop())
        box, spent = [], 0
        for _ in range(20):
            box.append([[i] for i in range(150_000)])
            start = time.thread_time()
            caller()
            spent += time.thread_time() - start
        print(spent)
    """
    path, output = profile(tmp_path, python(version), source)
    assert stacks(path, "--weight", "cpu").under("caller").total > float(output) / 2


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14t", "3.15"])
def test_deep_recursion_keeps_root_and_leaf(tmp_path, version):
    source = """
        import sys, threading
        # On 3.10 the C stack is as deep, and the first reading of it can take much of the spin.
        def down(depth): return down(depth - 1) if depth else (spin(0.25), time.sleep(0.1))
        def root(): down(20_000)
        sys.setrecursionlimit(30_000)
        threading.stack_size(256 << 20)
        threading.Thread(target=root).start()
    """
    path, _ = profile(tmp_path, python(version), source)
    for leaf in "spin", "time.sleep":
        found = stacks(path).under(leaf)
        assert found.total > 0.07
        assert share(found, lambda stack, leaf=leaf: in_order(stack, "root", "down", "[truncated]", "down", leaf)) == 1
    assert stacks(path, "--weight", "cpu").total < 0.7, "reading the stack starved the thread"
    assert "down" in run(CPROF, "report", path).stdout
    for ending in ["html", "svg", "json", "pftrace", "pb.gz", "pstats", "speedscope.json"] if version == "3.15" else []:
        run(CPROF, "convert", path, tmp_path / f"deep.{ending}")


@every_version
def test_code_objects_at_one_address_keep_their_names(tmp_path, version):
    source = """
        import weakref
        def even(): spin(0.0003)
        def odd(): spin(0.0003)
        addresses, alive = set(), 0
        for number in range(1000):
            scope = {"marks": [even, odd]}
            exec(compile(f"def f{number}(): marks[{number % 2}]()", f"file{number}", "exec"), scope)
            function = scope.pop(f"f{number}")
            addresses.add(id(function.__code__))
            function()
            watch = weakref.ref(function.__code__)
            del function
            alive += watch() is not None
        print(len(addresses), alive)
    """
    path, output = profile(tmp_path, python(version), source, options=["--rate", "4000"])
    if not version.endswith("t"):  # where only a collection frees code
        addresses, alive = map(int, output.split())
        assert addresses < 100 and alive == 0
    seen = set()
    for stack in stacks(path).under("spin"):
        frames = [frame for frame in stack if frame[-1] == ")"]
        at = names(frames).index("spin")
        made, mark = frames[at - 2 : at]
        number = int(made[1:].split()[0])
        assert made == f"f{number} (file{number}:1)" and mark.startswith(["even", "odd"][number % 2])
        seen.add(number)
    assert len(seen) > 40


@pytest.mark.parametrize("patch_first", [True, False])
def test_gevent(tmp_path, patch_first):
    source = f"""
        from gevent import monkey
        if {patch_first}: monkey.patch_all()
        import cprof, gevent
        cprof.start(rate=5000)
        if not {patch_first}: monkey.patch_all()
        def light():
            for _ in range(50): spin(0.002), gevent.sleep(0)
        def heavy():
            for _ in range(50): spin(0.006), gevent.sleep(0)
        gevent.joinall([gevent.spawn(light), gevent.spawn(heavy)])
        time.sleep(0.2)
        cprof.stop().save("own.cprof")
    """
    (tmp_path / "program.py").write_text(SPIN + textwrap.dedent(source))
    run(PYTHON, "program.py", cwd=tmp_path)
    cpu = stacks(tmp_path / "own.cprof", "--weight", "cpu")
    assert cpu.under("light").total == pytest.approx(0.1, abs=0.04)
    assert cpu.under("heavy").total == pytest.approx(0.3, abs=0.05)
    assert not cpu.under("light").under("heavy")
    assert cpu.under("Hub.run").total < 0.05 < stacks(tmp_path / "own.cprof").under("Hub.run").total


def test_greenlets_that_switch_all_the_time(tmp_path):
    source = """
        from greenlet import greenlet
        def left_2(_): right.switch()
        def right_2(_): left.switch()
        def left_1():
            for _ in range(200_000): list(map(left_2, [0]))
        def right_1():
            while True: list(map(right_2, [0]))
        left, right = greenlet(left_1), greenlet(right_1)
        left.switch()
    """
    path, _ = profile(tmp_path, PYTHON, source, options=["--rate", "10000"])
    chains = {tuple(name for name in names(stack) if name[:-1] in ("left_", "right_")) for stack in stacks(path)}
    assert chains == {(), ("left_1",), ("left_1", "left_2"), ("right_1",), ("right_1", "right_2")}


@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_subinterpreters(tmp_path, version):
    source = f"""
        import sys, threading
        interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
        def host(seconds):
            made = interpreters.create()
            guest = f"def guest(): spin({{seconds}}), time.sleep({{seconds}})\\nguest()"
            interpreters.run_string(made, {SPIN!r} + guest)
            interpreters.destroy(made)
        spin(0.03)
        host(0.1)
        thread = threading.Thread(target=lambda: [host(0.002) for _ in range(3)])
        thread.start()
        thread.join()
    """
    found = stacks(profile(tmp_path, python(version), source)[0]).under("guest")
    assert found.under("spin").total > 0.07 and found.under("time.sleep").total > 0.07
    assert share(found, lambda stack: in_order(stack, "[subinterpreter]", "<module>", "guest")) == 1
    assert share(found, lambda stack: in_order(stack, "host", "guest")) > 0.8


def test_free_threads_all_count(tmp_path):
    source = """
        import sys, threading
        for number in range(4): threading.Thread(target=spin, args=[0.15], name=f"t{number}").start()
        print(sys._is_gil_enabled())
    """
    path, output = profile(tmp_path, python("3.14t"), source)
    assert output == "False\n"
    cpu = stacks(path, "--weight", "cpu", "--by-thread").under("spin")
    assert [cpu.under(f"[thread t{number}]").total for number in range(4)] == [pytest.approx(0.15, abs=0.03)] * 4


@every_version
def test_exit_with_busy_daemon_threads(tmp_path, version, layers):
    source = """
        import layers, threading
        def down(depth, work): return down(depth - 1, work) if depth else work(100)
        for work in spin, layers.release, layers.release, time.sleep:
            threading.Thread(target=down, args=[400, work], daemon=True).start()
        time.sleep(0.1)
    """
    path, _ = profile(tmp_path, python(version), source, env=layers(version), options=["--rate", "10000"])
    assert stacks(path).under("down").under("burn").total > 0.02


def test_runtimes_one_after_another(tmp_path):
    options = run("/usr/bin/python3-config", "--includes", "--ldflags", "--embed").stdout.split()
    host = compile_c(ROOT / "tests/walker/reinitialize.c", tmp_path / "host", *options)
    script = f"""{SPIN}
import cprof, os, threading
number = len(os.listdir("runs"))
exec(f"def run{{number}}(): spin(0.05)")
with cprof.Session() as session:
    thread = threading.Thread(target=globals()[f"run{{number}}"], name=f"thread{{number}}")
    thread.start()
    thread.join()
session.profile().save(f"runs/{{number}}.cprof")
"""
    (tmp_path / "runs").mkdir()
    env = {"PYTHONPATH": BUILD / "venvs/debian/site", "PYTHONHOME": "/usr"}
    record(tmp_path, host, script, env=env)
    for number in range(3):
        found = stacks(tmp_path / f"runs/{number}.cprof", "--by-thread")
        assert found.under(f"[thread thread{number}]").under(f"run{number}").total > 0.03


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.15"])
def test_with_cprofile_and_a_tracer(tmp_path, version):
    source = """
        import cProfile, sys
        def leaf(): return 1
        def work():
            for _ in range(50_000): leaf()
        lines = []
        def tracer(frame, event, argument):
            lines.append(event)
            return tracer
        with cProfile.Profile() as other: work()
        sys.settrace(tracer)
        work()
        sys.settrace(None)
        print(len(lines), sorted(entry.callcount for entry in other.getstats()))
    """
    path, output = profile(tmp_path, python(version), source)
    assert output == run(python(version), "program.py", cwd=tmp_path).stdout
    assert stacks(path).under("work").total > 0


def test_with_coverage(tmp_path):
    (tmp_path / "program.py").write_text(SPIN + "spin(0.1)\nif not spin:\n    print()\n")
    reports = []
    for command in [], [CPROF, "run", "-q", "--"]:
        run(*command, PYTHON, "-m", "coverage", "run", "--include=program.py", "program.py", cwd=tmp_path)
        reports.append(run(PYTHON, "-m", "coverage", "report", "-m", cwd=tmp_path).stdout)
    assert reports[0] == reports[1] and "program.py" in reports[0]
    assert stacks(tmp_path / "profile.cprof").under("spin").total > 0.07


def test_an_interpreter_that_differs_from_its_headers_is_refused():
    source = """
        import ctypes
        ctypes.c_ssize_t.from_address(id(type((lambda: 0).__code__)) + 32).value += 8  # its tp_basicsize
        import cprof
    """
    error = run(python("3.13"), "-c", textwrap.dedent(source), status=1).stderr.splitlines()[-1]
    assert error.startswith("ImportError: cprof cannot read the stacks of this Python (3.13")
    assert "code object" in error
