"""Sampling never disturbs the program's signals, waits or locks."""

import signal

import cprof
import pytest
from native_programs import denying, library, native
from pytest import approx
from support import CPROF, PYTHON, cpu_under, names, record, run, stacks, write


@pytest.mark.parametrize("rate", [1000, 10000])
def test_waits_are_never_interrupted(tmp_path, rate):
    profile, result = record(tmp_path, native("sleeps.c"), options=["--rate", rate])
    assert result.stdout == "0\n"
    assert stacks(profile).under("wait_once").total > 0.3
    assert cpu_under(profile, "disturbed_waits") > 0.1


def test_waits_are_never_interrupted_without_perf_events(tmp_path):
    result = run(*denying("errno", "perf_event_open"), CPROF, "run", "-q", native("sleeps.c"), cwd=tmp_path)
    assert result.stdout == "0\n"


@pytest.mark.parametrize("loader", ["PyDLL", "CDLL"], ids=["holding the GIL", "without it"])
def test_waits_called_from_python_are_never_interrupted(tmp_path, loader):
    sleeps = native("sleeps.c", "-shared", "-fPIC")
    script = f"import ctypes; print(ctypes.{loader}({str(sleeps)!r}).disturbed_waits(2000))"
    profile, result = record(tmp_path, PYTHON, "-c", script)
    assert result.stdout == "0\n"
    assert stacks(profile).under("<module>").under("wait_once").total > 0.3


def test_no_thread_is_cancelled_inside_our_handler(tmp_path):
    profile, _ = record(tmp_path, native("habits.c"), "cancels_its_threads", options=["--rate", 20000])
    assert cpu_under(profile, "work") == approx(0.1, abs=0.03)


def test_the_program_keeps_its_own_profiling_timer(tmp_path):
    profile, result = record(tmp_path, native("signals.c"), "own_handlers")
    profs, alarms = map(int, result.stdout.split())
    assert 5 <= profs <= 40 and alarms == 1
    assert cpu_under(profile, "work") == approx(0.4, abs=0.02)


@pytest.mark.parametrize("habit", ["takes_our_signal", "takes_both_our_signals"])
def test_a_program_that_handles_our_signal_gets_only_its_own(tmp_path, habit):
    profile, result = record(tmp_path, native("signals.c"), habit)
    assert result.stdout == "3\n"
    assert cpu_under(profile, "work") == approx(0.3, abs=0.02)


def test_no_signal_of_the_programs_merges_with_ours(tmp_path):
    _, result = record(tmp_path, native("signals.c"), "sends_our_signal_to_a_thread", options=["--rate", 10000])
    assert result.stdout == "0\n"


def test_a_program_that_blocks_only_our_signal_is_sampled(tmp_path):
    profile, _ = record(tmp_path, native("signals.c"), "awaits_our_signal")
    assert cpu_under(profile, "work") > 0.25


def test_sampling_survives_a_reset_of_all_handlers(tmp_path):
    profile, _ = record(tmp_path, native("signals.c"), "resets_all")
    assert cpu_under(profile, "work") == approx(0.3, abs=0.02)


def test_a_thread_that_blocks_signals_is_listed_with_its_cpu_time(tmp_path):
    path, result = record(tmp_path, native("signals.c"), "blocks_all")
    assert result.stdout == "-1\n", "sigtimedwait received a signal of ours"
    profile = cprof.load(path)
    assert [thread.cpu / 1e9 for thread in profile.threads if thread.name == "deaf"] == [approx(0.45, abs=0.03)]
    assert any("deaf blocks signals" in problem for problem in profile.problems)
    assert cpu_under(path, "[unsampled]") == approx(0.4, abs=0.04)
    assert cpu_under(path, "main") == approx(0.3, abs=0.02)


def test_small_thread_and_signal_stacks(tmp_path):
    profile, _ = record(tmp_path, native("signals.c"), "small_stacks")
    assert cpu_under(profile, "work_on_small_stacks") == approx(0.3, abs=0.03)


def test_a_real_fault_reaches_the_programs_handler(tmp_path):
    record(tmp_path, native("signals.c"), "real_fault", status=42)


def test_faulthandler_still_reports_a_crash(tmp_path):
    script = "import faulthandler; faulthandler.enable(); sum(range(5_000_000)); faulthandler._sigsegv()"
    _, result = record(tmp_path, PYTHON, "-c", script, status=-signal.SIGSEGV)
    assert "Fatal Python error: Segmentation fault" in result.stderr


def test_a_signal_handler_is_shown_under_what_it_interrupted(tmp_path):
    profile, _ = record(tmp_path, native("signals.c"), "works_in_handler")
    inside = stacks(profile).under("handler_that_works")
    assert inside.total > 0.15
    assert all(names(stack)[:2] == ["main", "works_in_handler"] for stack in inside)


def test_samples_in_the_allocator_loader_and_unwinder_with_forks(tmp_path):
    profile, _ = record(
        tmp_path, native("locks.c"), library(tmp_path / "lib.so"), options=["--rate", 10000], timeout=60
    )
    for function in ["allocate", "load", "unwind"]:
        assert cpu_under(profile, function) > 0.02


@pytest.mark.parametrize("start", [[], ["env", "--ignore-signal=URG"]], ids=["by default", "ignoring ours"])
def test_a_new_program_has_the_signal_state_of_a_plain_run(tmp_path, start):
    script = write(
        tmp_path / "exec.py",
        """
        import os, subprocess
        # The last seven digits: signals 32 and 33 are the C library's own.
        show = ["sed", "-nE", r"s/^Sig(Pnd|Blk|Ign).*(.{7})$/\\1 \\2/p", "/proc/self/status"]
        sum(range(3_000_000))
        subprocess.run(show)
        os.waitpid(os.posix_spawnp("sed", show, os.environ), 0)
        os.execvp("sed", show)
        """,
    )
    plain = run(*start, PYTHON, script).stdout
    assert plain.count("Blk") == 3
    assert record(tmp_path, *start, PYTHON, script, options=["--rate", 10000])[1].stdout == plain
