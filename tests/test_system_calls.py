"""A tick that falls in a system call tells where the time went, and leaves the call's fate as it was."""

import pytest
from native_programs import denying, native
from pytest import approx
from support import CPROF, record, run, stacks


@pytest.mark.parametrize(("handler", "ended"), [("interrupting", "100"), ("restarting", "0")])
def test_the_programs_handler_decides_whether_its_signal_ends_a_wait(tmp_path, handler, ended):
    _, result = record(tmp_path, native("interrupted.c"), 100, 0, handler)
    assert result.stdout.split()[:2] == ["100", ended]


@pytest.mark.parametrize(("handler", "ended"), [("interrupting", "100"), ("restarting", "0")])
def test_that_holds_when_another_thread_takes_the_signal(tmp_path, handler, ended):
    _, result = record(tmp_path, native("interrupted.c"), 100, 0, handler, "threaded")
    assert result.stdout.split()[1] == ended


def test_a_signal_ends_the_main_threads_long_wait_and_goes_to_no_other(tmp_path):
    _, result = record(tmp_path, native("interrupted.c"), 20, 80, "threaded")
    assert result.stdout.split()[:2] == ["20", "20"]


def test_timed_waits_outlast_stops(tmp_path):
    profile, _ = record(tmp_path, native("habits.c"), "is_stopped_in_timed_waits")
    sleeps = stacks(profile).under("sleep_through_stops").under("usleep")
    assert sleeps.total > 100 and not sleeps.under("[cprof]")


@pytest.mark.parametrize(("length", "pause"), [(7, 0), (5, 15)], ids=["long calls", "then a long wait"])
def test_calls_get_their_share_from_ticks_alone(tmp_path, length, pause):
    sandbox = denying("errno", "perf_event_open")
    result = run(*sandbox, CPROF, "run", "-q", native("long_calls.c"), length, pause, cwd=tmp_path)
    cpu = stacks(tmp_path / "profile.cprof", "--weight", "cpu")
    assert cpu.under("call").total / cpu.total == approx(float(result.stdout), abs=0.07)


def test_kernel_time_before_a_long_wait_goes_to_its_call(tmp_path):
    profile, result = record(tmp_path, native("interrupted.c"), 80, 25)
    cpu = stacks(profile, "--weight", "cpu").under("wait_ends_by_signal")
    assert cpu.total == approx(float(result.stdout.split()[2]), rel=0.4)
