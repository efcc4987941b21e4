"""A recorded program ends, frees its objects and is debugged as in a plain run, and still has its profile."""

import cprof
import pytest
from lua_support import FINDS_MODULE
from native_programs import native
from support import BUILD, PYTHON, record, run, stacks, write


@pytest.mark.parametrize("own_session", [False, True])
@pytest.mark.parametrize("ending", ["os.exit(3)", "os.exit(3, true)"])
def test_luas_exit_keeps_the_profile(tmp_path, ending, own_session):
    source = f"""
        if arg[1] then require("cprof").start{{ output = arg[1] }} end
        local function work() repeat for _ = 1, 100000 do end until os.clock() > 0.3 end
        local _ <close> = require("cprof").span("unfinished")
        work()
        {ending}
    """
    path, script = tmp_path / "profile.cprof", write(tmp_path / "app.lua", source)
    if own_session:
        run("lua5.4", script, path, env=FINDS_MODULE, status=3)
    else:
        record(tmp_path, "lua5.4", script, status=3)
    assert stacks(path, "--weight=cpu").under("work").total > 0.2
    profile = cprof.load(path)
    assert [marker.name for marker in profile.markers] == ["unfinished"] and not profile.problems


@pytest.mark.parametrize("file", ["lua/5.4/cprof.so", "libcprof-lua.so.0"])
def test_the_lua_module_brings_no_lua(file):
    module = BUILD / "lib" / file
    assert "liblua" not in run("readelf", "--dynamic", module).stdout
    defined = run("nm", "--defined-only", module).stdout.split()
    assert "luaopen_cprof" in defined and "lua_newstate" not in defined


@pytest.mark.parametrize("file", ["cprof/preload.so", "libcprof.so.0", "lua/5.4/cprof.so", "libcprof-lua.so.0"])
def test_no_library_that_a_program_loads_brings_an_unwinder(file):
    assert "libunwind" not in run("ldd", BUILD / "lib" / file).stdout
    assert "_Unwind_" not in run("nm", "--dynamic", "--defined-only", BUILD / "lib" / file).stdout


def test_a_sample_takes_no_lock_and_allocates_nothing(tmp_path):
    source = """
        import ctypes, signal, threading, time, lupa
        with lupa.allow_lua_module_loading():
            from lupa import lua54
        watcher = ctypes.CDLL(None)
        def work():
            watcher.watch(True)
            while time.thread_time() < 0.3:
                exec("def in_python(): sum(range(50_000))\\nin_python()", {})
                lua54.LuaRuntime().execute('''
                    require "cprof"
                    local function in_lua() for _ = 1, 200000 do end end
                    coroutine.wrap(function() in_lua() end)()''')
            print(watcher.calls_in_handler())
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])  # as in the handler, to show that calls count
            bytearray(10_000)
            print(watcher.calls_in_handler() > 0)
        threading.Thread(target=work).start()
    """
    watcher = {"LD_PRELOAD": native("watches_handler.c", "-shared", "-fPIC")}
    path, result = record(tmp_path, PYTHON, write(tmp_path / "app.py", source), options=["--rate", 5000], env=watcher)
    assert result.stdout == "0\nTrue\n"
    assert stacks(path).under("in_python") and stacks(path).under("in_lua")


def test_handlers_for_the_usual_timers_get_none_of_our_signals(tmp_path):
    source = """
        import signal, time
        def work(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end: sum(range(5000))
        seen = []
        for _ in range(10):
            work(0.02)
            for number in signal.SIGPROF, signal.SIGALRM, signal.SIGVTALRM:
                signal.signal(number, lambda number, frame: seen.append(number))
        print(seen)
    """
    path, result = record(tmp_path, PYTHON, write(tmp_path / "app.py", source), options=["--rate", 5000])
    assert result.stdout == "[]\n" and stacks(path, "--weight=cpu").under("work").total > 0.15


def test_a_signal_that_is_pending_across_exec_kills_nothing(tmp_path):
    source = """
        import os, signal, sys, time
        while time.thread_time() < 0.1: sum(range(5000))
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while not signal.sigpending() and time.thread_time() < 0.2: sum(range(5000))
        unblock = "import signal; signal.pthread_sigmask(signal.SIG_SETMASK, []); print('alive')"
        os.execve(sys.executable, [sys.executable, "-c", unblock], {})
    """
    assert (
        record(tmp_path, PYTHON, write(tmp_path / "app.py", source), options=["--rate", 10000])[1].stdout == "alive\n"
    )


@pytest.mark.parametrize("action", ["signal.SIG_DFL", "signal.SIG_IGN", "print"])
def test_a_stop_gives_the_signal_state_back(tmp_path, action):
    source = f"""
        import re, signal
        import cprof
        def state():  # without signals 32 and 33, which are the C library's own
            return re.findall(r"Sig(?:Pnd|Blk|Ign|Cgt).*(.{{7}})", open("/proc/self/status").read())
        signal.signal(signal.SIGURG, {action})
        before = state()
        with cprof.Session() as session: session.wait_for_sample()
        assert len(before) == 4 and state() == before, (before, state())
    """
    run(PYTHON, write(tmp_path / "app.py", source))


@pytest.mark.parametrize("mode", ["sample", "trace"])
def test_objects_die_when_they_would(tmp_path, mode):
    source = f"""
        import gc, time, weakref
        import cprof
        class Text(str): pass
        class Failure(Exception): pass
        @cprof.span
        def work(text):
            with cprof.page(text, field=text), cprof.span(text, text, flow=cprof.Flow.of(text), stack=True):
                end = time.thread_time() + 0.05
                while time.thread_time() < end: pass
                raise Failure(text)
        gc.disable()
        with cprof.Session(mode={mode!r}) as session:
            text = Text("watched")
            watches = [weakref.ref(text)]
            try:
                work(text)
            except Failure as failure:
                watches.append(weakref.ref(failure))
            del text
            print([watch() for watch in watches])
        print("watched" in [page.name for page in session.profile().pages])
    """
    assert run(PYTHON, write(tmp_path / "app.py", source)).stdout == "[None, None]\nTrue\n"


@pytest.mark.parametrize("options", [[], ["--trace"]])
def test_under_pdb(tmp_path, options):
    source = """
        import time
        def work(seconds):
            while time.thread_time() < seconds: pass
            return seconds
        work(0.5)
    """
    command = PYTHON, "-m", "pdb", write(tmp_path / "app.py", source)
    typed = "break 4\ncontinue\np seconds * 2\nnext\nquit\n"
    path, result = record(tmp_path, *command, options=options, input=typed)
    assert result.stdout == run(*command, input=typed).stdout and "(Pdb) 1.0" in result.stdout
    assert stacks(path, "--weight=cpu").under("work").total > 0.1


def test_stops_from_other_threads_with_signals_in_flight(tmp_path):
    source = """
        import hashlib, threading
        import cprof
        def burn():
            while True: hashlib.sha256(bytes(1 << 20))
        threading.Thread(target=burn, daemon=True).start()
        session = cprof.Session(rate=20000)
        for _ in range(20):
            assert session.start().wait_for_sample(30)
            stoppers = [threading.Thread(target=session.stop) for _ in range(2)]
            for stopper in stoppers: stopper.start()
            for stopper in stoppers: stopper.join()
            assert session.state == "stopped"
    """
    assert run(PYTHON, write(tmp_path / "app.py", source)).stderr == ""


@pytest.mark.parametrize("options", [[], ["--trace"]])
def test_a_profile_holds_no_values_and_no_environment(tmp_path, options):
    write(
        tmp_path / "app.lua",
        """
        local function lua_work(value) repeat local _ = value .. "x" until os.clock() > 0.05 end
        lua_work(os.getenv("PRIVATE_NAME"))
    """,
    )
    source = """
        import os, subprocess, time
        def python_work(value):
            while time.thread_time() < 0.1: {value: value.encode()}
            time.sleep(0.02)
        python_work(os.environ["PRIVATE_NAME"])
        subprocess.run(["lua5.4", "app.lua"])
    """
    path, _ = record(
        tmp_path, PYTHON, write(tmp_path / "app.py", source), options=options, env={"PRIVATE_NAME": "hunter2"}
    )
    records = run("sh", "-c", 'tail -c +9 "$0" | zstd -d', path).stdout
    assert "python_work" in records and "lua_work" in records
    assert not [word for word in ["hunter2", "PRIVATE_NAME", "CPROF_CONTROL"] if word in records]
