"""Times loading, ranking and each export on 1 and 10 million samples, with peak memory. Arguments: other sizes.

Then shows how the cost grows with ten times as many functions, threads, processes or markers.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import synthetic
from support import CPROF

THREADS = 16
CHUNK_SAMPLES = 100_000
STACKS = 2000
REPORTS = {
    "load": ["--list=processes"],
    "load and top": ["--by=function"],
    "default report": [],
    "filter and top": ["--by=function", "--from=1ms"],
}
SUFFIXES = [
    ".cprof",
    ".folded",
    ".json",
    ".json.gz",
    ".pftrace",
    ".pprof",
    ".speedscope.json",
    ".trace.json",
    ".pstats",
    ".svg",
    ".html",
]


def build(path: Path, samples: int) -> None:
    """Busy threads, interleaved and jittered as a recorder writes them. Each chunk defines its stacks again."""
    pick = random.Random(1)
    file = synthetic.Recording()
    process = file.process()
    for number in range(THREADS):
        process.thread(f"worker {number}", main=number == 0)
    stacks = [";".join(f"trunk{depth} (app.py:1)" for depth in range(10))]
    while len(stacks) < STACKS:
        function = pick.randrange(400)
        stacks.append(f"{pick.choice(stacks)};f{function} (m{function % 20}.py:{pick.randint(1, 9)})")
    file.end_segment()
    process.new_chunk()
    numbers = [process.stack(stack) for stack in stacks]
    definitions = file.records

    rows, now, current = [], 0, numbers[:THREADS]
    for _ in range(CHUNK_SAMPLES // THREADS):
        wall = pick.randint(900, 1100)
        now += wall
        for thread in range(THREADS):
            current[thread] = pick.choice(numbers) if pick.random() < 0.3 else current[thread]
            rows.append((now, wall, wall - pick.randrange(8), thread + 1, current[thread], 0, 0, 0))
    # Rows are relative to the one before, so chunks differ only in their first.
    rest = synthetic.sample_rows(rows)[len(synthetic.sample_rows(rows[:1])) :]
    for chunk in range(samples // CHUNK_SAMPLES):
        first = (rows[0][0] + synthetic.START // 1000 + chunk * now, *rows[0][1:])
        file.records = bytearray(definitions)
        file.add(synthetic.SAMPLES, synthetic.sample_rows([first]) + rest)
        file.end_segment()
        file.end += now / 1000
    file.save(path)


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak memory in MB, of one command."""
    start = time.perf_counter()
    # GNU time starts the command from a small process; a child of this one would inherit its peak.
    result = subprocess.run(
        ["/usr/bin/time", "-f%M", CPROF, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return time.perf_counter() - start, int(result.stderr.split()[-1]) / 1024


def grow(path: Path, shape: str, count: int) -> None:
    pick = random.Random(1)
    file, main = synthetic.one_thread()
    for number in range(count):
        if shape == "functions":
            main.run(f"main (app.py:1);f{number} (m{number % 99}.py:1)", 1)
        elif shape == "threads":
            main.stream.thread(f"thread {number}").run("work (app.py:1)", 1).finish()
        elif shape == "processes":
            file.process(1000 + number).thread(main=True).run("work (app.py:1)", 1)
        else:
            start = pick.uniform(0, count)
            main.page("request", start, start + 2, id=number + 1)
            main.mark("query", start, start + 1, page=number + 1, flow=number + 1, fields={"rows": number})
        if len(file.records) > 1 << 20:
            file.end_segment()
    file.save(path)


def time_growth() -> None:
    print(f"\n{'default report on':<18} {'10,000':>8} {'100,000':>8} {'ratio':>6} {'peak MB':>8}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.cprof")
        for shape in "functions", "threads", "processes", "pages with spans":
            results = []
            for count in 10_000, 100_000:
                grow(path, shape, count)
                results.append(min(measure("report", path) for _ in range(3)))
            (small, _), (large, peak) = results
            print(f"{shape:<18} {small:>7.3f}s {large:>7.3f}s {large / small:>6.1f} {peak:>8.0f}")


def time_samples() -> None:
    print(f"{'samples':>10}  {'whole command':<18} {'seconds':>8} {'M samples/s':>12} {'peak MB':>8} {'output MB':>10}")
    for samples in [int(word) for word in sys.argv[1:]] or [1_000_000, 10_000_000]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "input.cprof")
            build(path, samples)
            for name in [*REPORTS, *SUFFIXES]:
                output = Path(folder, f"output{name}")
                if name in REPORTS:
                    seconds, peak = min(measure("report", path, *REPORTS[name]) for _ in range(3))
                else:
                    if samples > 1_000_000:  # some would fill gigabytes
                        output.symlink_to(os.devnull)
                    seconds, peak = measure("convert", path, output)
                size = f"{os.path.getsize(output) / 1e6:.1f}" if output.is_file() else ""
                output.unlink(missing_ok=True)
                rate = samples / seconds / 1e6
                print(f"{samples:>10,}  {name:<18} {seconds:>8.2f} {rate:>12.1f} {peak:>8.0f} {size:>10}")


if __name__ == "__main__":
    time_samples()
    time_growth()
