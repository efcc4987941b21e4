"""`cprof run`: the program runs as it does without it, and files are replaced only by complete ones."""

import os
import pty
import re
import resource
import signal
import subprocess
import time

import cprof
import pytest
from native_programs import native
from support import BUILD, CPROF, PYTHON, record, run, stacks, write

SHOW_MAIN = """
    import pickle, signal, sys
    class Point: pass
    pickle.loads(pickle.dumps(Point()))
    print(__name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path, sys.stdin.read())
    print([signal.getsignal(number) for number in sorted(signal.valid_signals())])
"""


@pytest.mark.parametrize("words", [["app.py", "-q", "x y"], ["-m", "app", "-o", "--rate"]], ids=["file", "module"])
def test_the_short_forms_match_a_plain_run(tmp_path, words):
    write(tmp_path / "app.py", SHOW_MAIN)
    options = {"cwd": tmp_path, "input": "typed", "env": {"PATH": f"{PYTHON.parent}:{os.environ['PATH']}"}}
    assert run(CPROF, "run", "-q", *words, **options).stdout == run(PYTHON, *words, **options).stdout
    assert stacks(tmp_path / "profile.cprof").total > 0


@pytest.mark.parametrize("status", [0, 3, -signal.SIGTERM, -signal.SIGKILL, -signal.SIGABRT])
def test_it_ends_as_the_program_did(tmp_path, status):
    record(tmp_path, "sh", "-c", f"exit {status}" if status >= 0 else f"kill {status} $$", status=status)


def test_ignored_and_blocked_signals_are_inherited_as_they_were(tmp_path):
    def arrange():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    assert record(tmp_path, *show, preexec_fn=arrange)[1].stdout == run(*show, preexec_fn=arrange).stdout


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--rate", "fast", "touch", "ran"], 2, "rate must be a number"),
        (["--duration", "soon", "touch", "ran"], 2, "duration must be a time"),
        (["--weight", "heavy", "touch", "ran"], 2, "weight must be one of"),
        (["--wrong", "touch", "ran"], 2, "unknown option --wrong"),
        (["--rate"], 2, "--rate needs a value"),
        ([], 2, "needs a program"),
        (["-o", "out.xyz", "touch", "ran"], 2, "out.xyz"),
        (["-o", "nowhere/out.cprof", "touch", "ran"], 1, "cannot write nowhere/out.cprof: No such file"),
        (["-o", "ok.cprof", "-o", "/proc/out.json", "touch", "ran"], 1, "cannot write /proc/out.json"),
        (["missing.py"], 1, "cannot read missing.py"),
        (["no-such-program"], 127, "cannot run no-such-program"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_runs(tmp_path, words, status, cause):
    (tmp_path / "profile.cprof").write_text("precious")
    result = run(CPROF, "run", *words, cwd=tmp_path, status=status)
    assert result.stderr.count("\n") == 1 and cause in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"profile.cprof": "precious"}


def test_the_profile_before_becomes_the_previous_one(tmp_path):
    first = record(tmp_path, "true")[0].read_bytes()
    second = record(tmp_path, "true")[0].read_bytes()
    assert first != second and (tmp_path / "profile.prev.cprof").read_bytes() == first
    assert sorted(path.name for path in tmp_path.iterdir()) == ["profile.cprof", "profile.prev.cprof"]


def test_several_outputs_and_placeholders(tmp_path):
    outputs = ["-o", "a.folded", "-o", "run-%p-%t.cprof", "-o", "b.JSON.gz"]
    result = record(tmp_path, "sh", "-c", "echo $$; sleep 0.05", options=outputs)[1]
    files = " ".join(sorted(path.name for path in tmp_path.iterdir()))
    assert re.fullmatch(rf"a\.folded b\.JSON\.gz run-{result.stdout.strip()}-\d{{8}}-\d{{6}}\.cprof", files)


def test_a_full_disk_keeps_the_old_file_and_the_program(tmp_path):
    (tmp_path / "out.cprof").write_text("precious")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, resource.RLIM_INFINITY))

    command = ["sh", "-c", f"ulimit -f unlimited; exec {native('threads.c')} closes_everything"]
    result = record(tmp_path, *command, options=["-o", "out.cprof"], preexec_fn=limit, status=1)[1]
    assert result.stdout == "3 0\n" and "File too large" in result.stderr
    assert (tmp_path / "out.cprof").read_text() == "precious"


def test_duration_stops_the_recording_and_not_the_program(tmp_path):
    profile, result = record(tmp_path, native("threads.c"), "serial", options=["--duration", "200ms"])
    assert float(result.stdout) > 0.79
    assert 0.1 < stacks(profile).under("work").total < 0.4


def test_last_keeps_the_recent_past(tmp_path):
    script = "import time\ndef early(): time.sleep(0.4)\ndef late(): time.sleep(0.4)\nearly(); late()"
    found = stacks(record(tmp_path, PYTHON, "-c", script, options=["--last", "300ms"])[0])
    assert not found.under("early") and 0.15 < found.under("late").total <= 0.3


def test_max_size_keeps_the_beginning_and_counts_the_rest(tmp_path):
    script = "import cprof\nfor i in range(200_000): cprof.mark('step', i=i)"
    path, _ = record(tmp_path, PYTHON, "-c", script, options=["--max-size", "100K", "--no-auto-markers"])
    profile = cprof.load(path)
    assert path.stat().st_size < 130 * 1024
    assert profile.markers[0].fields == {"i": 0} and len(profile.markers) < 200_000
    assert any(f"{200_000 - len(profile.markers):,}" in problem for problem in profile.problems)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ([PYTHON, "-S", "-c", "pass"], "install cprof in that Python"),
        (["/usr/bin/python3", "-I", "-c", "pass"], "install cprof in that Python"),
        (["env", "-i", "/bin/sleep", "0.3"], "keep the environment"),
        (["static"], "dynamically linked"),
    ],
    ids=["python -S", "another Python", "cleared environment", "static"],
)
def test_a_program_that_cannot_join_is_reported(tmp_path, command, advice):
    command = [native("threads.c", "-static")] if command == ["static"] else command
    assert advice in run(CPROF, "run", "--", *command, cwd=tmp_path).stderr


def test_the_output_variable_alone_profiles_a_program(tmp_path):
    script = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'sum(range(5_000_000))'])"
    run(PYTHON, "-c", script, cwd=tmp_path, env={"CPROF_OUTPUT": "out.cprof"})
    assert len(cprof.load(tmp_path / "out.cprof").processes) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["out.cprof"]


PATIENT = """
    import signal, sys, time
    seen = []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, frame: seen.append(number))
    print("ready", flush=True)
    while not seen:
        time.sleep(0.01)
    time.sleep(0.3)
    sys.exit(len(seen) * 20 + seen[0])
"""


def read_until(fd, text):
    seen = b""
    while text not in seen:
        seen += os.read(fd, 1000)
    return seen


def test_a_signal_to_the_command_reaches_the_program_once(tmp_path):
    command = [CPROF, "run", "-q", PYTHON, write(tmp_path / "app.py", PATIENT)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert process.returncode == 20 + signal.SIGTERM
    assert stacks(tmp_path / "profile.cprof").total > 0.3


def test_a_signal_to_the_process_group_reaches_the_program_once(tmp_path):
    command = [CPROF, "run", "-q", PYTHON, write(tmp_path / "app.py", PATIENT)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGTERM)
    assert process.returncode == 20 + signal.SIGTERM


@pytest.mark.parametrize(
    ("script", "presses", "status"),
    [
        (PATIENT, 1, 20 + signal.SIGINT),
        ("import time\nprint('ready')\ntry: time.sleep(9)\nfinally: time.sleep(9)", 2, -signal.SIGINT),
    ],
    ids=["handled", "twice"],
)
def test_ctrl_c_on_a_terminal(tmp_path, script, presses, status):
    leader, follower = pty.openpty()
    command = ["setsid", "--ctty", CPROF, "run", "-q", PYTHON, write(tmp_path / "app.py", script)]
    with subprocess.Popen(command, cwd=tmp_path, stdin=follower, stdout=follower, stderr=follower) as process:
        read_until(leader, b"ready")
        for _ in range(presses):
            time.sleep(0.15)
            os.write(leader, b"\x03")
    os.close(leader)
    os.close(follower)
    assert process.returncode == status
    assert stacks(tmp_path / "profile.cprof").total > 0.25


def test_a_long_gather_shows_a_progress_bar_on_a_terminal(tmp_path):
    script = "sleep 5 & echo $! > frozen; sleep 0.2; kill -STOP $!; sleep 0.1"
    leader, follower = pty.openpty()
    with subprocess.Popen([CPROF, "run", "sh", "-c", script], cwd=tmp_path, stderr=follower):
        os.close(follower)
        shown = read_until(leader, b"Saved")
    os.close(leader)
    os.kill(int((tmp_path / "frozen").read_text()), signal.SIGKILL)
    assert re.search(rb"\rcprof: \[#* *\] gathering: 0 of 1 processes", shown) and b"did not answer" in shown


def test_as_a_containers_first_process_it_reaps_and_forwards(tmp_path):
    script = write(
        tmp_path / "app.sh",
        """
        trap 'exit 7' TERM
        (sleep 0.05 &)
        sleep 0.3
        echo $PPID $(grep -l zombie /proc/[0-9]*/status)
        while :; do sleep 0.05; done
        """,
    )
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    with subprocess.Popen(
        [*container, CPROF, "run", "-q", "sh", script], cwd=tmp_path, stdout=subprocess.PIPE
    ) as outer:
        assert outer.stdout.readline() == b"1\n"
        with open(f"/proc/{outer.pid}/task/{outer.pid}/children") as children:
            os.kill(int(children.read()), signal.SIGTERM)
    assert outer.returncode == 7
    assert len(cprof.load(tmp_path / "profile.cprof").processes) >= 4


def test_the_program_outlives_a_killed_controller_and_the_file_so_far_opens(tmp_path):
    script = "import time\nprint(flush=True)\nend = time.time() + 2.5\nwhile time.time() < end: pass\nprint('done')"
    (tmp_path / "out.cprof").write_text("precious")
    command = [CPROF, "run", "-o", "out.cprof", PYTHON, "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as controller:
        controller.stdout.readline()
        time.sleep(1.6)
        controller.kill()
        assert controller.stdout.read() == "done\n"
    assert (tmp_path / "out.cprof").read_text() == "precious"
    (partial,) = tmp_path.glob("out.cprof.*.partial")
    assert stacks(partial).under("<module>").total > 0.6
    assert any("cut short" in problem for problem in cprof.load(partial).problems)


def test_the_library_exports_only_its_own_names():
    symbols = run("nm", "-D", "--defined-only", BUILD / "lib/libcprof.so.0").stdout.splitlines()
    assert symbols and all(line.split()[-1].startswith(("cprof_", "cp_")) for line in symbols)
