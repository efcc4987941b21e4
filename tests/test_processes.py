"""A whole tree of processes on one timeline, however its processes begin and end."""

import signal
import socket
import subprocess
import time
import urllib.request
from collections import Counter

import cprof
import pytest
from native_programs import SOURCES, library, native
from pytest import approx
from support import CPROF, PYTHON, ROOT, compile_c, python, record, run, stacks, write

HELPERS = """
    import cprof, multiprocessing, os, signal, subprocess, sys, threading, time
    def spin(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            sum(range(2000))
    def in_parent(): spin(0.1)
    def in_child(*ignored): spin(0.1)
"""


def program(folder, body):
    return write(folder / "app.py", HELPERS + body)


def cpu_by_pid(profile, function):
    found = Counter()
    for sample in profile.samples:
        if any(frame.name == function for frame in sample.stack):
            found[sample.thread.pid] += sample.cpu / 1e9
    return found


def record_with(controller, folder, body):
    """Runs `main` under `cprof run`, or in a session of its own."""
    if controller == "run":
        path, result = record(folder, PYTHON, program(folder, body + '\n    if __name__ == "__main__": main()'))
    else:
        ending = """
    if __name__ == "__main__":
        with cprof.Session() as session: main()
        session.profile().save("profile.cprof")"""
        path, result = folder / "profile.cprof", run(PYTHON, program(folder, body + ending), cwd=folder)
    return cprof.load(path), result.stdout


both_controllers = pytest.mark.parametrize("controller", ["run", "session"])


@both_controllers
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_worker_appears_once_with_its_own_samples(tmp_path, controller, method):
    body = f"""
    def job(flow):
        cprof.mark("begun")
        in_child()
        cprof.mark("done", end_flow=flow)
    @cprof.span
    def main():
        in_parent()
        start_method = multiprocessing.get_start_method(allow_none=True)
        flows = [cprof.Flow() for _ in range(2)]
        workers = [multiprocessing.get_context({method!r}).Process(target=job, args=[flow]) for flow in flows]
        for flow, worker in zip(flows, workers):
            cprof.mark("sent", flow=flow)
            worker.start()
        for worker in workers: worker.join()
        cprof.mark("joined")
        print(os.getpid(), *(worker.pid for worker in workers), start_method)
    """
    profile, output = record_with(controller, tmp_path, body)
    parent, *workers = map(int, output.split()[:-1])
    assert output.split()[-1] == "None", "the start method was set"
    pids = [process.pid for process in profile.processes]
    assert len(pids) == len(set(pids)) and all(process.name for process in profile.processes)
    assert cpu_by_pid(profile, "in_parent") == {parent: approx(0.1, abs=0.02)}
    assert cpu_by_pid(profile, "in_child") == {worker: approx(0.09, abs=0.03) for worker in workers}
    flows = [[marker.name for marker in flow.markers] for flow in profile.flows if flow.markers[0].name == "sent"]
    assert flows == [["sent", "done"]] * 2
    times = {marker.name: marker.start for marker in profile.markers}
    assert times["sent"] < times["begun"] < times["done"] < times["joined"]
    assert [marker.thread.pid for marker in profile.markers if marker.name == "main"] == [parent]
    assert list(profile.problems) == []


@both_controllers
def test_a_terminated_pool_keeps_its_last_markers(tmp_path, controller):
    body = """
    def job(number): cprof.mark("job", number=number)
    def main():
        with multiprocessing.Pool(3) as pool: pool.map(job, range(50))
    """
    profile, _ = record_with(controller, tmp_path, body)
    assert sorted(marker.fields["number"] for marker in profile.markers if marker.name == "job") == list(range(50))


@both_controllers
def test_grandchildren_in_lua_and_native_code_through_exec(tmp_path, controller):
    write(tmp_path / "game.lua", "local function play() while os.clock() < 0.15 do end end\nplay()")
    body = f"""
    def main():
        command = "lua5.4 game.lua; exec {native("threads.c")} closes_everything"
        subprocess.run(command, shell=True, env=dict(os.environ))
    """
    profile, _ = record_with(controller, tmp_path, body)
    assert sorted(process.name for process in profile.processes) == ["app.py", "game.lua", "threads"]
    assert list(cpu_by_pid(profile, "play").values()) == [approx(0.14, abs=0.03)]
    assert list(cpu_by_pid(profile, "work").values()) == [approx(0.3, abs=0.03)]
    assert list(profile.problems) == []


def test_a_process_that_calls_exec_is_one_process(tmp_path):
    body = """
    if len(sys.argv) == 1:
        in_parent(); time.sleep(0.1); os.execv(sys.executable, [sys.executable, __file__, "again"])
    in_child()
    """
    profile = cprof.load(record(tmp_path, PYTHON, program(tmp_path, body))[0])
    assert len(profile.processes) == 1 and list(profile.problems) == []
    assert cpu_by_pid(profile, "in_parent").keys() == cpu_by_pid(profile, "in_child").keys() != set()


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("os._exit(3)", None),
        ("os.kill(os.getpid(), signal.SIGKILL)", "SIGKILL"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "SIGTERM"),
        ("os.abort()", "SIGABRT"),
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    ],
)
@pytest.mark.parametrize("who", ["root", "child"])
def test_data_outlives_its_process(tmp_path, who, ending, said):
    body = f"""
    if {who == "child"} and os.fork():
        time.sleep(0.8); sys.exit(os.wait() and 0)
    def last_work(): spin(0.5)
    threading.Thread(target=time.sleep, args=[9], name="sleeper", daemon=True).start()
    with cprof.span("unfinished"):
        last_work()
        cprof.mark("last words")
        {ending}
    """
    path, _ = record(tmp_path, PYTHON, program(tmp_path, body), status=None)
    profile = cprof.load(path)
    assert 0.4 <= sum(cpu_by_pid(profile, "last_work").values()) <= 0.52
    assert {"last words", "unfinished"} <= {marker.name for marker in profile.markers}
    assert stacks(path, "--idle", "--thread", "sleeper").total > 0.4
    assert [said in problem for problem in profile.problems] == ([True] if said else [])


@pytest.mark.parametrize("stopped", [False, True], ids=["controller reads", "controller is stopped"])
@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_markers_on_their_way_outlive_their_process(tmp_path, ending, stopped):
    body = f"""
    controller = os.getppid()
    if os.fork():
        os.wait(); os.kill(controller, signal.SIGCONT); sys.exit()
    if {stopped}: os.kill(controller, signal.SIGSTOP)
    for number in range(50_000): cprof.mark("step", "some text that takes up room", number=number)
    if {stopped}: time.sleep(0.1)
    {ending}
    """
    profile = cprof.load(record(tmp_path, PYTHON, program(tmp_path, body), options=["--no-auto-markers"])[0])
    numbers = sorted(marker.fields["number"] for marker in profile.markers)
    assert len(numbers) == 50_000 and numbers == list(range(50_000))
    assert not [problem for problem in profile.problems if "SIGKILL" not in problem]


def test_markers_that_only_another_session_received_are_said_to_be_missing(tmp_path):
    body = """
    controller = os.getppid()
    if os.fork():
        os.wait(); os.kill(controller, signal.SIGCONT); sys.exit()
    session = cprof.Session().start()
    os.kill(controller, signal.SIGSTOP)
    for _ in range(50_000): cprof.mark("step", "some text that takes up room")
    assert session.flush(30) and session.flush(30) and session.flush(30)
    os._exit(0)
    """
    profile = cprof.load(record(tmp_path, PYTHON, program(tmp_path, body))[0])
    assert any("ended before it had sent its last markers" in problem for problem in profile.problems)


def test_an_old_process_that_is_killed_lacks_at_most_100_ms_and_says_so(tmp_path):
    # A young process sends more often. These die at different moments between two sendings.
    body = """
    for number in range(4):
        if not os.fork():
            time.sleep(2.5 + number * 0.15)
            spin(0.15)
            os.kill(os.getpid(), signal.SIGKILL)
    for _ in range(4): os.wait()
    """
    profile = cprof.load(record(tmp_path, PYTHON, program(tmp_path, body))[0])
    assert [seconds > 0.05 for seconds in cpu_by_pid(profile, "spin").values()] == [True] * 4
    (problem,) = profile.problems
    assert "killed by SIGKILL; cut short by up to" in problem


def test_finalising_with_busy_daemon_threads(tmp_path):
    body = """
    for _ in range(4): threading.Thread(target=spin, args=[99], daemon=True).start()
    cprof.start(rate=5000, output="own.cprof")
    time.sleep(0.1)
    """
    path, result = record(tmp_path, PYTHON, program(tmp_path, body))
    assert result.stderr == ""
    for profile in path, tmp_path / "own.cprof":
        assert stacks(profile).under("spin").total > 0.1 and list(cprof.load(profile).problems) == []


@pytest.mark.parametrize("version", ["main", "3.15"])
def test_a_thread_that_outlives_its_state_is_still_sampled(tmp_path, version):
    body = f"""
    import ctypes
    class Lingers:
        def __del__(self, sleep=time.sleep): sleep(0.4)
    sys.lingers = Lingers()  # freed after the states of the daemon threads
    work = ctypes.CDLL({str(library(tmp_path / "lib.so"))!r}).exported
    threading.Thread(target=work, args=[ctypes.c_double(99)], daemon=True).start()
    time.sleep(0.1)
    """
    path, result = record(tmp_path, python(version), program(tmp_path, body), env={"MALLOC_PERTURB_": 85})
    found = stacks(path).under("exported")
    assert result.stderr == "" and list(cprof.load(path).problems) == []
    assert found.under("Thread.run").total < 0.3 < found.total - found.under("Thread.run").total


@pytest.mark.parametrize("version", ["3.12", "3.15"])
def test_forking_a_large_heap_while_threads_record(tmp_path, version):
    body = """
    heap = b"x" * (400 << 20)
    def fork_often():
        for _ in range(15):
            if not os.fork():
                cprof.mark("child"); os._exit(0)
            assert os.wait()[1] == 0
    fork_often()
    assert not sys.stderr.flush()
    print("threads", file=sys.stderr, flush=True)
    def record_always():
        while True:
            with cprof.span("busy"): spin(0.0001)
    threading.Thread(target=record_always, daemon=True).start()
    fork_often()
    """
    path, result = record(tmp_path, python(version), "-Walways", program(tmp_path, body), options=["--rate", 10000])
    alone, with_threads = result.stderr.split("threads\n", 1)
    assert alone == "" and "multi-threaded" in with_threads
    assert len({marker.thread.pid for marker in cprof.load(path).markers if marker.name == "child"}) == 30


def test_a_forked_child_inherits_no_lock(tmp_path):
    forks = compile_c(SOURCES / "forks.c", tmp_path / "forks", f"-I{ROOT}/core", "-rdynamic", cprof=True)
    profile = cprof.load(record(tmp_path, forks)[0])
    assert len({marker.thread.pid for marker in profile.markers if marker.name == "child"}) == 60


CHILD_THAT_OBEYS = """
    def obey(pipe):
        while (word := pipe.recv()) is not None:
            with cprof.page(word):
                cprof.mark(word)
                exec(f"def {word}(): spin(0.06)\\n{word}()")
            pipe.send(word)
    def start_child():
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=obey, args=[theirs], daemon=True)
        child.start()
        return child, lambda word: (ours.send(word), ours.recv())
    def summary(profile):
        functions = {frame.name for sample in profile.samples for frame in sample.stack if frame.name.startswith("x_")}
        markers = {marker.name for marker in profile.markers if marker.name.startswith("x_")}
        return sorted(functions), sorted(markers), sorted(page.name for page in profile.pages)
"""


def test_every_operation_reaches_every_process(tmp_path):
    body = """
    session = cprof.Session().start()
    _, tell = start_child()
    tell("x_cleared"); cprof.clear_pages()
    session.pause(); tell("x_paused")
    _, tell_new = start_child(); tell_new("x_born_paused")
    session.resume(); tell_new("x_resumed")
    session.pause_sampling(); tell("x_markers_only")
    assert not session.wait_for_sample()
    session.resume_sampling(); session.ensure_started()
    assert session.wait_for_sample() and session.flush()
    print(summary(session.profile()))
    session.start(); tell("x_afresh")
    session.stop(); tell("x_stopped")
    print(summary(session.profile()))
    """
    before, after = run(PYTHON, program(tmp_path, CHILD_THAT_OBEYS + body)).stdout.splitlines()
    marked = ["x_markers_only", "x_resumed"]
    assert eval(before) == (["x_cleared", "x_resumed"], ["x_cleared", *marked], marked)
    assert eval(after) == (["x_afresh"],) * 3


def test_a_deadlocked_child_answers_and_a_stopped_one_is_named(tmp_path):
    body = """
    def hold_the_gil_forever():
        import ctypes
        ctypes.PyDLL(None).pause()
    session = cprof.Session(flush_timeout=0.5).start()
    hung = multiprocessing.Process(target=hold_the_gil_forever, daemon=True); hung.start()
    frozen, tell = start_child()
    tell("x_before"); time.sleep(0.2)
    assert session.flush()
    os.kill(frozen.pid, signal.SIGSTOP); os.waitpid(frozen.pid, os.WUNTRACED)
    assert not session.flush(0.1)
    steps = []
    profile = session.profile(progress=lambda fraction, step: steps.append(fraction))
    assert steps == sorted(steps) and steps[-1] == 1 and len(steps) > 2, steps
    assert len(profile.problems) == 1 and str(frozen.pid) in profile.problems[0], profile.problems
    assert summary(profile)[0] == ["x_before"]
    assert any(frame.name == "hold_the_gil_forever" for sample in profile.samples for frame in sample.stack)
    os.kill(frozen.pid, signal.SIGCONT)
    assert session.flush(5) and not session.profile().problems
    """
    run(PYTHON, program(tmp_path, CHILD_THAT_OBEYS + body))


def test_children_that_are_left_out(tmp_path):
    body = """
    early = subprocess.Popen(["sleep", "5"])
    before = dict(os.environ)
    with cprof.Session() as following: pass
    with cprof.Session(children=False) as alone:
        subprocess.run("true")
        os.fork() or os._exit(0)
        os.wait()
    early.kill()
    assert dict(os.environ) == before
    assert len(alone.profile().processes) == 1 and not alone.profile().problems
    (problem,) = following.profile().problems
    assert str(early.pid) in problem and "before the session" in problem
    """
    run(PYTHON, program(tmp_path, body))
    path, _ = record(tmp_path, "sh", "-c", "/bin/true; /bin/true", options=["--no-children"])
    assert len(cprof.load(path).processes) == 1


def test_children_of_a_run_that_has_stopped_are_named_in_the_next(tmp_path):
    body = """
    session = cprof.Session().start()
    child, tell = start_child()
    session.stop()
    tell("x_stopped")
    assert len(os.listdir(f"/proc/{child.pid}/task")) == 1
    session.start(); tell("x_again")
    (problem,) = session.profile().problems
    assert str(child.pid) in problem and "before the session" in problem
    """
    run(PYTHON, program(tmp_path, CHILD_THAT_OBEYS + body))


def test_a_session_inside_cprof_run_shares_its_children(tmp_path):
    body = """
    with cprof.Session(rate=200) as session:
        subprocess.run([sys.executable, "-c", "import cprof; cprof.mark('inside')"])
    subprocess.run([sys.executable, "-c", "import cprof; cprof.mark('outside')"])
    session.profile().save("inner.cprof")
    """
    path, _ = record(tmp_path, PYTHON, program(tmp_path, body), options=["--no-auto-markers"])
    assert [marker.name for marker in cprof.load(path).markers] == ["inside", "outside"]
    assert [marker.name for marker in cprof.load(tmp_path / "inner.cprof").markers] == ["inside"]


def test_64_busy_workers_stay_within_one_budget(tmp_path):
    # In rounds of 10 MB, so that the order in which markers arrive does not depend on who gets a CPU.
    body = """
    ROUNDS = 16
    def flood(barrier):
        for round in range(ROUNDS):
            barrier.wait()
            for _ in range(150): cprof.mark("flood", "x" * 1000, round=round)
            barrier.wait()
    session = cprof.Session(buffer="64M").start()
    barrier = multiprocessing.Barrier(65)
    workers = [multiprocessing.Process(target=flood, args=[barrier]) for _ in range(64)]
    for worker in workers: worker.start()
    most = 0
    for _ in range(ROUNDS):
        barrier.wait(); barrier.wait()
        assert session.flush(30)
        if update := session.next_chunk_update(0.1):
            most = max(most, update.released_bytes + update.unreleased_bytes)
    for worker in workers: worker.join()
    profile = session.profile()
    first = {}
    for marker in profile.markers:
        if marker.name == "flood": first.setdefault(marker.thread.pid, marker.fields["round"])
    print(most, len(first), max(first.values()) - min(first.values()), "overwritten" in str(profile.problems))
    """
    most, workers, spread, overwritten = run(PYTHON, program(tmp_path, body)).stdout.split()
    assert int(most) == approx(64 << 20, rel=0.1)
    assert (workers, overwritten) == ("64", "True") and int(spread) <= 4


def test_2000_short_lived_children_leak_nothing(tmp_path):
    body = """
    import glob
    def held():
        session.flush(); time.sleep(0.2)
        # Only what belongs to a child: it also keeps open each library that any sample has touched.
        targets = map(os.path.realpath, glob.glob("/proc/self/task/*/fd/*"))
        descriptors = sum("socket:" in target or "pidfd" in target for target in targets)
        shared = sum("SYSV" in line for line in open("/proc/self/maps"))
        return descriptors, shared, int(open("/proc/self/statm").read().split()[1]) * 4096
    def make_children(count):
        for _ in range(count):
            os.fork() or os._exit(0)
            os.wait()
    session = cprof.Session(buffer="256K", auto_markers=False).start()
    make_children(300); before = held()
    make_children(2000); after = held()
    assert after[0] <= before[0] + 2 and after[1] == before[1] and after[2] < before[2] + (2 << 20), (before, after)
    session.close()
    assert f"@cprof-{os.getpid()}-" not in open("/proc/net/unix").read()
    """
    run(PYTHON, program(tmp_path, body), cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["app.py"]


INTRUDER = """
    import socket
    name, secret = os.environ["CPROF_CONTROL"].rsplit(":", 1)
    def hello(version=2, secret=secret):
        payload = bytes([version, 0, len(secret)]) + secret.encode()
        return bytes([1, len(payload)]) + payload
    def is_dropped(data):
        with socket.socket(socket.AF_UNIX) as peer:
            peer.settimeout(10)
            peer.connect("\\0" + name[1:])
            try:
                peer.sendall(data)
                while peer.recv(1000): pass
            except (ConnectionResetError, BrokenPipeError):
                pass
        return True
"""


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (r"b'\xff' * 50", None),
        ("hello(secret='wrong')", None),
        ("hello(version=99)", "protocol version 99"),
        (r"hello() + b'\x04\xff\xff\xff\xff\x7f'", "malformed or oversized"),
        (r"hello() + b'\x04\x07\x00\x00\x00\x03\x02\x01\x09'", "malformed or oversized"),
    ],
    ids=["noise", "wrong secret", "other version", "oversized", "speaks for another stream"],
)
def test_a_bad_peer_is_dropped_and_the_rest_go_on(tmp_path, message, said):
    body = f"""
    assert is_dropped({message})
    in_parent()
    """
    profile = cprof.load(record(tmp_path, PYTHON, program(tmp_path, INTRUDER + body))[0])
    assert list(cpu_by_pid(profile, "in_parent").values()) == [approx(0.1, abs=0.02)]
    assert [said in problem for problem in profile.problems] == ([True] if said else [])


def get(port):
    deadline = time.monotonic() + 20
    while True:
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=10).read()
        except OSError:
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["plain", "preloaded"])
def test_gunicorn(tmp_path, preload):
    program(
        tmp_path,
        "\n    def app(environ, respond):\n        in_child(); respond('200 OK', []); return [b'%d' % os.getpid()]",
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = ["-m", "gunicorn", "-w", "2", "-b", f"fd://{listener.fileno()}", *preload, "app:app"]
        with subprocess.Popen(
            [CPROF, "run", "-q", PYTHON, *server], cwd=tmp_path, pass_fds=[listener.fileno()]
        ) as command:
            try:
                served = Counter(int(get(listener.getsockname()[1])) for _ in range(8))
            finally:
                command.send_signal(signal.SIGTERM)
    assert command.returncode == 0
    profile = cprof.load(tmp_path / "profile.cprof")
    assert cpu_by_pid(profile, "in_child") == {pid: approx(count * 0.1, rel=0.1) for pid, count in served.items()}
    pids = [process.pid for process in profile.processes]
    assert len(pids) == len(set(pids)) >= 3 and command.pid not in pids
    assert list(profile.problems) == []
