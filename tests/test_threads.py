"""Every thread is found, and its time adds up."""

import re

import cprof
import pytest
from native_programs import denying, native
from pytest import approx
from support import CPROF, PYTHON, WORKLOADS, compile_c, record, run, stacks, write


def record_case(folder, name):
    path, result = record(folder, native("threads.c"), name)
    return path, result.stdout


@pytest.mark.parametrize("ticks_only", [False, True])
@pytest.mark.parametrize(("case", "threads"), [("serial", 1), ("parallel", 8)])
def test_the_same_work_has_the_same_cpu_time_on_any_number_of_threads(tmp_path, case, threads, ticks_only):
    sandbox = denying("errno", "perf_event_open") if ticks_only else []
    path, result = record(tmp_path, *sandbox, native("threads.c"), case)
    used = result.stdout
    assert stacks(path, "--weight", "cpu").under("work").total == approx(float(used), rel=0.04)
    assert sum(thread.cpu > 50e6 for thread in cprof.load(path).threads) == threads


def test_a_threads_samples_add_up_to_its_life(tmp_path):
    profile = cprof.load(record_case(tmp_path, "parallel")[0])
    for thread in (thread for thread in profile.threads if thread.cpu > 50e6):
        samples = [sample for sample in profile.samples if sample.thread.tid == thread.tid]
        assert [sample.time for sample in samples] == sorted(sample.time for sample in samples)
        assert all(sample.cpu <= sample.wall for sample in samples)
        life = samples[-1].time - samples[0].time + samples[0].wall
        assert sum(sample.wall for sample in samples) == approx(life, rel=0.05, abs=20e6)


def test_ten_thousand_short_threads_are_all_counted(tmp_path):
    path, used = record_case(tmp_path, "short")
    others = sum(thread.cpu for thread in cprof.load(path).threads if thread.tid != thread.pid) / 1e9
    # A thread goes on using CPU time as it ends, after it has measured its own.
    assert float(used) * 0.95 < others < float(used) * 1.6


def test_ended_threads_leave_no_timer_or_descriptor(tmp_path):
    path, output = record_case(tmp_path, "come_and_go")
    before, _, after = (line.split() for line in output.splitlines())
    assert [int(count) for count in after] == [approx(int(count), abs=5) for count in before]
    assert stacks(path, "--weight", "cpu").under("work").total > 0.3  # so they had both


@pytest.mark.parametrize("rate", [1000, 20])  # at a low one, no pass finds the id unused
def test_threads_with_one_id_are_not_merged(tmp_path, rate):
    container = "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"
    command = CPROF, "run", "-q", "--rate", rate, native("threads.c"), "reuses_an_id"
    tid = int(run(*container, *command, cwd=tmp_path).stdout)
    threads = [thread for thread in cprof.load(tmp_path / "profile.cprof").threads if thread.tid == tid]
    assert sorted(thread.cpu / 1e9 for thread in threads) == [approx(0.08, abs=0.02), approx(0.15, abs=0.02)]


def test_a_thousand_parked_threads_under_a_low_descriptor_limit(tmp_path):
    path, used = record_case(tmp_path, "parked")
    assert stacks(path, "--weight", "cpu").under("work").total == approx(float(used), rel=0.04)
    by_thread = stacks(path, "--idle").under("parked")
    assert by_thread.total > 1000 * 0.45
    assert path.stat().st_size < 60_000
    assert int(re.search(r"(\d+) Hz", run(CPROF, "report", path).stdout)[1]) > 200


COUNTS_LOOKS = """
#include <dlfcn.h>
#include <string.h>
#include <time.h>
_Atomic long looks;
// The clocks of other threads have negative ids.
static int count(clockid_t clock, struct timespec *time) { return looks += clock < 0, clock_gettime(clock, time); }
// cprof looks the function up, to pass by any that is preloaded.
void *dlsym(void *library, const char *name) {
    __typeof__(dlsym) *next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return strcmp(name, "clock_gettime") == 0 ? count : next(library, name);
}
"""


def test_parked_threads_are_seldom_looked_at(tmp_path):
    shim = compile_c(write(tmp_path / "looks.c", COUNTS_LOOKS), tmp_path / "looks.so", "-shared", "-fPIC")
    source = """
        import ctypes, threading, time
        looks = ctypes.c_long.in_dll(ctypes.CDLL(None), "looks")
        for _ in range(1000): threading.Thread(target=time.sleep, args=[99], daemon=True).start()
        time.sleep(0.3)
        before, end = looks.value, time.monotonic() + 1
        while time.monotonic() < end: sum(range(5000))
        print(looks.value - before)
    """
    _, result = record(tmp_path, PYTHON, write(tmp_path / "app.py", source), env={"LD_PRELOAD": shim})
    assert 0 < int(result.stdout) < 20 * 1000  # in a second of at least 60 passes


def test_the_achieved_rate_is_recorded(tmp_path):
    command = *denying("errno", "perf_event_open"), native("threads.c"), "serial"
    profile = cprof.load(record(tmp_path, *command, options=["--rate", 5000])[0])
    running = [sample for sample in profile.samples if sample.state == "running"]
    assert profile.stats.requested_rate == 5000
    assert profile.stats.rate == approx(len(running) / 0.8, rel=0.15) and profile.stats.rate < 1200  # the ticks'


def test_the_process_ends_with_its_last_thread_and_flushes_its_output(tmp_path):
    path, output = record_case(tmp_path, "main_leaves_first")
    assert output == "still buffered\n"
    assert stacks(path).under("outlive_main").total > 0.17


def test_the_program_sees_none_of_our_descriptors(tmp_path):
    path, output = record_case(tmp_path, "closes_everything")
    assert output == "3 0\n"
    assert stacks(path, "--weight", "cpu").under("work").total == approx(0.3, abs=0.02)


def test_time_in_system_calls_goes_to_the_calls(tmp_path):
    path, share = record_case(tmp_path, "user_and_kernel")
    found = stacks(path, "--weight", "cpu")
    assert found.under("in_kernel").total / found.total == approx(float(share), abs=0.05)


def test_periodic_work_cannot_hide(tmp_path):
    found = stacks(record_case(tmp_path, "periodic")[0], "--weight", "cpu")
    assert found.under("tenth_of_each_millisecond").total / found.total == approx(0.1, abs=0.05)


def test_the_report_leads_with_the_busy_thread(tmp_path):
    report = run(CPROF, "run", PYTHON, WORKLOADS / "idle_threads.py", cwd=tmp_path).stderr.splitlines()
    heading = next(index for index, line in enumerate(report) if line.split()[:1] == ["CPU"])
    assert " fib" in report[heading + 1]
    assert any("200 parked threads" in line for line in report)
