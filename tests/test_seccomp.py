"""No seccomp filter kills a program for a call of cprof's, whether it is inherited or comes as the program runs."""

import re

import cprof
import pytest
from native_programs import denying, native
from pytest import approx
from support import CPROF, PYTHON, cpu_under, record, run, stacks


def problems(path):
    return "\n".join(cprof.load(path).problems)


@pytest.mark.parametrize("how", ["strict", "allowlist", "no files on any thread", "no clock", "dispatch"])
def test_cprof_leaves_before_a_filter_that_it_could_not_bear(tmp_path, how):
    profile, result = record(tmp_path, native("confines.c"), how)
    assert result.stdout == "done\n"
    assert cpu_under(profile, "before") == approx(0.1, abs=0.02)
    assert problems(profile).endswith("its sandbox forbids what cprof needs")


@pytest.mark.parametrize(("how", "processes"), [("no sockets", 1), ("no debugging on any thread", 3)])
def test_recording_goes_on_as_far_as_a_new_filter_allows(tmp_path, how, processes):
    profile, result = record(tmp_path, native("confines.c"), how)
    assert result.stdout == "done\n"
    assert cpu_under(profile, "after") > 0.01
    assert len(cprof.load(profile).processes) >= processes
    assert ("seccomp filter" in problems(profile)) == (processes == 1)


def test_a_session_is_refused_under_a_filter_that_would_kill_it(tmp_path):
    script = "import cprof\ntry: cprof.start()\nexcept cprof.Error as error: print(error)"
    assert "a seccomp filter kills" in run(*denying("kill", "connect"), PYTHON, "-c", script, cwd=tmp_path).stdout


def systemd_group(name):
    words = re.findall(r"^\s+([@\w-]+)$", run("systemd-analyze", "syscall-filter", name).stdout, re.MULTILINE)
    return {call for word in words for call in (systemd_group(word) if word.startswith("@") else [word])}


def test_under_the_allowlist_of_a_hardened_service(tmp_path):
    known = set(re.findall(r"#define SYS_(\w+)", run("cc", "-E", "-dM", "-", input="#include <sys/syscall.h>").stdout))
    sandbox = denying("kill", *sorted(known - systemd_group("@system-service")))
    script = "import time\ndef work(): sum(range(20_000_000)); time.sleep(0.1)\nwork()"
    run(*sandbox, CPROF, "run", "-q", PYTHON, "-c", script, cwd=tmp_path)
    work = stacks(tmp_path / "profile.cprof").under("work")
    assert work.total > 0.15
    assert work.under("clock_nanosleep") or "mincore" in problems(tmp_path / "profile.cprof")
