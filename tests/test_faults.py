"""When cprof runs out of something, the program goes on, and the profile says what is missing."""

import cprof
import pytest
from native_programs import SOURCES, denying
from support import CPROF, PYTHON, ROOT, compile_c, record, run, stacks, write


def test_a_failed_allocation_at_each_site(tmp_path):
    program = compile_c(SOURCES / "starve.c", tmp_path / "starve", f"-I{ROOT}/core", "-rdynamic", cprof=True)
    result = run(program, cwd=tmp_path, timeout=230)
    starved, died = map(int, result.stdout.split())
    assert starved > 150 and died == 0, result.stderr


@pytest.mark.parametrize("limit", [3, 6, 12, 24])
def test_no_free_descriptors(tmp_path, limit):
    script = f"""
        import cprof, os, resource, threading, time
        with cprof.Session(): pass
        early = cprof.Session().start()
        resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, 1024))
        try:
            while True: os.open("/dev/null", os.O_RDONLY)
        except OSError: pass
        def work():
            end = time.thread_time() + 0.1
            while time.thread_time() < end: sum(range(5000))
            time.sleep(0.05)
        thread = threading.Thread(target=work); thread.start(); thread.join()
        try: cprof.Session().start().stop()
        except cprof.Error as error: assert "Too many open files" in str(error), error
        early.stop()
        profile = early.profile()
        seen = [sample for sample in profile.samples if any(frame.name == "work" for frame in sample.stack)]
        assert sum(sample.cpu for sample in seen) > 0.08e9
        assert sum(sample.wall for sample in seen if sample.state == "waiting") > 0.04e9 or profile.problems
    """
    run(PYTHON, write(tmp_path / "app.py", script))


def test_a_tight_limit_on_address_space(tmp_path):
    command = f"ulimit -v 60000; exec {PYTHON} -c 'print(sum(range(5_000_000)))'"
    path, result = record(tmp_path, "sh", "-c", command)
    assert result.stdout == "12499997500000\n"
    assert stacks(path).under("<module>") or cprof.load(path).problems


def test_a_stopped_controller_does_not_hold_up_the_program(tmp_path):
    script = """
        import cprof, os, signal, time
        os.kill(os.getppid(), signal.SIGSTOP)
        for i in range(3_000_000): cprof.mark("step", "some text that takes up room")
        os.fork() or os._exit(0)
        os.wait()
        os.kill(os.getppid(), signal.SIGCONT)
    """
    profile = cprof.load(record(tmp_path, PYTHON, write(tmp_path / "app.py", script), options=["--no-auto-markers"])[0])
    assert 0 < len(profile.markers) < 3_000_000
    assert any(f"{3_000_000 - len(profile.markers):,}" in problem for problem in profile.problems)


def test_doctor_names_the_fallback_in_use():
    plain, sandboxed = (run(*sandbox, CPROF, "doctor").stdout for sandbox in [[], denying("errno", "perf_event_open")])
    assert "trial recording" in plain
    assert any(line.startswith("limited") and "perf_event_paranoid" in line for line in sandboxed.splitlines())
    assert "nothing can be recorded" in run(*denying("errno", "memfd_create"), CPROF, "doctor", status=1).stderr
