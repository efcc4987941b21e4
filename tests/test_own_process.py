"""What programs do to their own process works as in a plain run, and the profile is right or says what it lacks."""

import os
import signal
import subprocess
import time
from pathlib import Path

import cprof
import pytest
from native_programs import SOURCES, native, needs_root
from pytest import approx
from support import CPROF, PYTHON, compile_c, cpu_under, record, run, stacks, write


def problems(path):
    return "\n".join(cprof.load(path).problems)


def check_whole(path):
    assert cpu_under(path, "work") == approx(0.1, abs=0.03)
    assert problems(path) == ""


@pytest.mark.parametrize(
    "habit",
    [
        "vforks",
        "is_stopped_and_continued",
        "unmaps_its_fibres",
        pytest.param("is_not_dumpable", marks=needs_root),
        pytest.param("locks_its_memory", marks=needs_root),
    ],
)
def test_a_program_that(tmp_path, habit):
    check_whole(record(tmp_path, native("habits.c"), habit, options=["--rate", 4000])[0])


def test_a_daemon_is_recorded_until_the_command_ends_and_then_named(tmp_path):
    path, _ = record(tmp_path, native("habits.c"), "becomes_a_daemon")
    assert cpu_under(path, "work") == approx(0.1, abs=0.03)
    assert "habits went on as a daemon" in problems(path)


@pytest.mark.parametrize(
    ("limit", "options"),
    [("-s 32", []), ("-s 1000000000", []), ("-s 8192", ["-DLARGE_VARIABLES"]), ("-f 0", [])],
    ids=["small stack", "huge stack", "large thread-local variables", "no files"],
)
def test_under_a_limit(tmp_path, limit, options):
    check_whole(record(tmp_path, "sh", "-c", f"ulimit {limit}; exec {native('habits.c', *options)} nothing")[0])


def test_waits_keep_their_frames_once_files_may_not_grow(tmp_path):
    script = "import resource as r, time\nr.setrlimit(r.RLIMIT_FSIZE, (0, 0))\ndef wait(): time.sleep(0.2)\nwait()"
    assert stacks(record(tmp_path, PYTHON, "-c", script)[0]).under("wait").under("time.sleep").total > 0.15


@pytest.mark.parametrize(
    "wrapper",
    [
        "unshare --map-root-user",
        pytest.param("nsenter --mount=/proc/self/ns/mnt", marks=needs_root),
    ],
)
def test_entering_a_namespace(tmp_path, wrapper):
    check_whole(record(tmp_path, *wrapper.split(), native("habits.c"), "nothing")[0])


def test_a_child_in_a_new_pid_namespace(tmp_path):
    container = "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"
    path, _ = record(tmp_path, *container, native("habits.c"), "nothing")
    assert cpu_under(path, "work") == approx(0.1, abs=0.03)


def test_python_is_one_process_before_and_after_it_enters_a_namespace(tmp_path):
    script = """
        import ctypes, time
        def before(): time.sleep(0.1)
        def after(): time.sleep(0.1)
        before()
        assert ctypes.CDLL(None).unshare(0x10000000) == 0  # CLONE_NEWUSER
        after()
    """
    path, _ = record(tmp_path, PYTHON, write(tmp_path / "app.py", script))
    assert min(stacks(path).under(name).total for name in ["before", "after"]) > 0.05
    assert len(cprof.load(path).processes) == 1 and problems(path) == ""


@pytest.mark.parametrize(
    ("options", "said"), [("--net", "network namespace"), ("--time --monotonic 9999 --fork", "a clock of its own")]
)
def test_a_namespace_that_spoils_the_profile_is_named(tmp_path, options, said):
    assert said in problems(record(tmp_path, "unshare", "--map-root-user", *options.split(), "sleep", "0.2")[0])


@needs_root
def test_changing_user_while_keeping_capabilities(tmp_path):
    command = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "id"
    assert record(tmp_path, *command)[1].stdout == run(*command).stdout


def test_go_still_preempts_its_threads(tmp_path):
    run("go", "build", "-o", tmp_path / "preempts", SOURCES / "preempts.go")
    _, result = record(tmp_path, "timeout", "-sKILL", "60", tmp_path / "preempts", options=["--rate", 20000])
    assert result.stdout == "done\n"


def test_chromium_finds_no_second_thread_in_its_helpers(tmp_path):
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    options = ["--headless", *quiet.split(), "--disable-sync", f"--user-data-dir={tmp_path}/user"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    path, result = record(tmp_path, "chromium", *options, "--dump-dom", "data:text/html,<p>shown")
    assert "<p>shown</p>" in result.stdout
    assert "helpers allow no second thread" in problems(path)


@pytest.mark.parametrize("sanitizer", ["address", "thread", "memory"])
def test_a_sanitizer_finds_no_fault_of_ours(tmp_path, sanitizer):
    run("clang", "-D_GNU_SOURCE", f"-fsanitize={sanitizer}", SOURCES / "habits.c", "-o", tmp_path / "app")
    record(tmp_path, "setarch", "-R", tmp_path / "app", "nothing")


def test_a_faked_time_is_the_programs_alone(tmp_path):
    path, result = record(tmp_path, "faketime", "2001-01-01", "sh", "-c", f"date +%Y; {native('habits.c')} nothing")
    assert result.stdout == "2001\n"
    assert cpu_under(path, "work") == approx(0.1, abs=0.03)
    assert "clock of its own" not in problems(path)


def test_the_programs_own_pending_signal_is_not_withdrawn_with_ours(tmp_path):
    record(tmp_path, native("habits.c"), "reads_our_signal_from_a_descriptor")


def test_a_child_that_inherits_the_loaders_lock(tmp_path):
    path, _ = record(tmp_path, native("habits.c"), "forks_while_the_loader_is_locked")
    assert cpu_under(path, "work") == approx(0.1, abs=0.03)
    assert "fell silent" in problems(path)


LISTENER = """
    import os, signal
    print(os.getpid(), flush=True)
    while line := input():
        number = int(line)
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        print("ready", flush=True)
        print(signal.sigwait([number]) + 0, flush=True)
"""


@pytest.fixture
def job(tmp_path):
    """`cprof run` in a process group of its own, as a shell starts it, and the pid of its program."""
    command = [CPROF, "run", "-q", PYTHON, write(tmp_path / "app.py", LISTENER)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=os.setpgrp, **pipes) as process:
        try:
            yield process, int(process.stdout.readline())
            process.communicate("\n", timeout=30)
            assert process.returncode == 0
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_until_stopped(pid, stopped=True):
    deadline = time.monotonic() + 20
    while ("\nState:\tT" in Path(f"/proc/{pid}/status").read_text()) != stopped:
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.timeout(60)
def test_signals_that_servers_give_a_meaning_are_passed_on(job):
    command, _ = job
    for number in signal.SIGTTIN, signal.SIGTSTP, signal.SIGPWR, signal.SIGABRT, signal.SIGRTMIN + 3:
        print(int(number), file=command.stdin)
        command.stdout.readline()
        command.send_signal(number)
        assert int(command.stdout.readline()) == number


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the command", "to its group"])
def test_the_command_stops_and_goes_on_with_its_program(job, send):
    command, program = job
    for number, stopped in [(signal.SIGTSTP, True), (signal.SIGCONT, False)] * 2:
        send(command.pid, number)
        wait_until_stopped(program, stopped)
        wait_until_stopped(command.pid, stopped)


def test_a_program_that_is_stopped_alone_can_be_continued_alone(job):
    _, program = job
    os.kill(program, signal.SIGSTOP)
    wait_until_stopped(program)
    time.sleep(0.1)
    os.kill(program, signal.SIGCONT)


def test_the_shell_sees_a_program_suspend_itself(tmp_path):
    write(tmp_path / "editor.sh", "kill -STOP $$; echo resumed")
    shell = f"set -m; {CPROF} run -q sh editor.sh; echo suspended; fg > /dev/null; echo ended $?"
    leader, follower = os.openpty()
    try:
        result = run("setsid", "--wait", "--ctty", "sh", "-c", shell, cwd=tmp_path, stdin=follower, timeout=30)
    finally:
        os.close(leader)
        os.close(follower)
    assert result.stdout == "suspended\nresumed\nended 0\n"


def test_markers_in_a_child_that_runs_no_fork_handlers(tmp_path):
    source = """
        #include <cprof.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int status = 0;
            cprof_mark("before");
            {
                CPROF_SPAN("around");
                if (_Fork()) wait(&status);
            }
            cprof_mark("after");
            return status != 0;
        }
    """
    path, _ = record(tmp_path, compile_c(write(tmp_path / "app.c", source), tmp_path / "app", cprof=True))
    assert [marker.name for marker in cprof.load(path).markers if marker.name != "resident memory"] == [
        "before",
        "around",
        "after",
    ]
