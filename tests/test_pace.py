"""cprof eases off where sampling would cost most, and the shares stay right."""

import platform
import re

import cprof
import pytest
from pytest import approx
from support import CPROF, PYTHON, compile_c, record, run, stacks, write

PRELUDE = """\
import glob, select, sys, time
def work(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(200))
def recorder_wakings():
    task = next(path for path in glob.glob("/proc/self/task/*") if "recorder" in open(path + "/comm").read())
    return next(int(line.split()[1]) for line in open(task + "/status") if line.startswith("voluntary"))
"""


def record_script(folder, source):
    script = write(folder / "app.py", source)
    script.write_text(PRELUDE + script.read_text())
    path, result = record(folder, PYTHON, script)
    return path, result.stdout


def running_rate(path, function):
    samples = [
        sample
        for sample in cprof.load(path).samples
        if sample.cpu and any(frame.name == function for frame in sample.stack)
    ]
    return len(samples) / sum(sample.cpu for sample in samples) * 1e9


def test_a_thread_is_spared_only_while_it_switches_all_the_time(tmp_path):
    path, _ = record_script(
        tmp_path,
        """
        def hectic():
            while time.thread_time() < 0.5: work(0.0001); time.sleep(0.00001)
        def steady():
            while time.thread_time() < 1.8: sum(range(100000))
        hectic(); steady()
        """,
    )
    assert running_rate(path, "hectic") < 0.75 * running_rate(path, "steady")
    assert "switch very often" in run(CPROF, "report", path).stdout


def test_a_restless_program_wakes_the_recorder_less_and_its_waits_keep_their_shares(tmp_path):
    path, printed = record_script(
        tmp_path,
        """
        def short(): select.select([], [], [], 0.0006)
        def long(): time.sleep(0.0022)
        def turns(seconds):
            spent = {short: 0, long: 0}
            while sum(spent.values()) < seconds:
                for wait in spent:
                    began = time.perf_counter(); wait(); spent[wait] += time.perf_counter() - began
            return spent[short] / sum(spent.values())
        turns(0.5)
        before = recorder_wakings()
        print(turns(2), (recorder_wakings() - before) / 2)
        """,
    )
    share, wakings = map(float, printed.split())
    assert wakings < 400
    waits = stacks(path, "--idle").under("turns")
    assert waits.under("short").total / waits.total == approx(share, abs=0.06)


def test_the_recorder_dozes_beside_steady_work_and_misses_no_wait(tmp_path):
    path, printed = record_script(
        tmp_path,
        """
        def nap(): time.sleep(0.007)
        def steady(seconds):
            end = time.perf_counter() + seconds
            while time.perf_counter() < end: sum(range(1000))
        rates = []
        for _ in range(8):
            steady(0.15)
            before = recorder_wakings()
            steady(0.1)
            rates.append((recorder_wakings() - before) / 0.1)
            nap()
        print(min(rates))
        """,
    )
    assert float(printed) < 130
    naps = {
        sample.time // 100_000_000
        for sample in cprof.load(path).samples
        if sample.state == "waiting" and any(frame.name == "nap" for frame in sample.stack)
    }
    assert len(naps) >= 8
    assert stacks(path, "--idle").under("nap").total == approx(8 * 0.007, rel=0.25)


def test_a_thread_in_a_sandbox_of_its_own_sets_no_alarm(tmp_path):
    source = """
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <time.h>
        int main(void) {
            struct sock_filter steps[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_timer_settime, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
            while (clock() < CLOCKS_PER_SEC / 4) // until the recorder dozes
                for (volatile int i = 0; i < 1000000; i++) continue;
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps})) return 1;
            while (clock() < CLOCKS_PER_SEC / 2)
                for (volatile int i = 0; i < 1000000; i++) continue;
        }
    """
    path, _ = record(tmp_path, compile_c(write(tmp_path / "sandboxed.c", source), tmp_path / "sandboxed"))
    assert stacks(path, "--weight", "cpu").under("main").total == approx(0.5, abs=0.05)


@pytest.mark.skipif([*map(int, re.findall(r"\d+", platform.release())[:2])] < [6, 10], reason="needs Linux 6.10")
def test_the_recorder_dozes_beside_an_idle_process_and_misses_no_waking(tmp_path):
    path, printed = record_script(
        tmp_path,
        """
        def nap(): time.sleep(0.012)
        before = recorder_wakings()
        for _ in range(4):
            time.sleep(0.7)
            nap()
        print((recorder_wakings() - before) / 2.85)
        """,
    )
    assert float(printed) < 130
    assert stacks(path, "--idle").under("nap").total == approx(4 * 0.012, rel=0.2)
