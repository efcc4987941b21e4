"""What following processes costs: at a fork, at start-up, and when gathering from busy workers."""

import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cprof
from measure import CPROF, PYTHON, print_table


def milliseconds(action: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(times)) * 1000


def fork() -> None:
    if not os.fork():
        os._exit(0)
    os.wait()


def start(*command: object) -> Callable[[], object]:
    return lambda: subprocess.run([str(word) for word in command], check=True, stderr=subprocess.DEVNULL)


def added(name: str, action: Callable[[], object], times: int) -> list[object]:
    plain = milliseconds(action, times)
    with cprof.Session():
        followed = milliseconds(action, times)
    return [name, f"{plain:.2f} ms", f"{followed:.2f} ms", f"{followed - plain:+.2f} ms"]


def work_forever() -> None:
    while True:
        sum(range(1000))


def gather(count: int) -> list[object]:
    with cprof.Session() as session:
        workers = [multiprocessing.get_context("fork").Process(target=work_forever) for _ in range(count)]
        for worker in workers:
            worker.start()
        time.sleep(3)
        taken = milliseconds(session.profile, 5)
        for worker in workers:
            worker.kill()
            worker.join()
    return [f"profile() from {count} busy workers", "", f"{taken:.0f} ms", ""]


def whole_command(script: Path) -> list[object]:
    script.touch()
    plain = milliseconds(start(PYTHON, script), 30)
    recorded = milliseconds(start(CPROF, "run", "-o", script.with_suffix(".cprof"), PYTHON, script), 30)
    return [
        "cprof run on an empty script, with its report",
        f"{plain:.2f} ms",
        f"{recorded:.2f} ms",
        f"{recorded - plain:+.2f} ms",
    ]


with tempfile.TemporaryDirectory() as folder:
    print_table(
        [
            ["", "plain", "recorded", "added"],
            added("fork, exit and wait", fork, 300),
            added("python -c pass", start(PYTHON, "-c", "pass"), 50),
            added("/bin/true", start("/bin/true"), 100),
            whole_command(Path(folder) / "empty.py"),
            gather(8),
            gather(64),
        ]
    )
