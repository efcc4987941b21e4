"""cprof on programs that it was not tuned to: pyperformance, numpy with threads, free threading and a web server."""

import re
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import cprof
import pyperformance
from measure import BUILD, CPROF, PYTHON, Command, Ratio, interleaved, print_table

ROUNDS = 7
SUITE = Path(pyperformance.__file__).parent / "data-files/benchmarks"
# With loop counts that take about a second.
PYPERFORMANCE = {"richards": 30, "go": 10, "raytrace": 4, "json_dumps": 100, "regex_compile": 8, "generators": 20}

THREADS = """
import time, concurrent.futures
{}
start = time.perf_counter()
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    list(pool.map(job, range(8)))
print("elapsed", time.perf_counter() - start)
"""
NUMPY = """
import numpy
def job(seed):
    for _ in range(12):
        numpy.fft.fft(numpy.sort(numpy.random.default_rng(seed).random(1 << 19)))
"""
FIB = "def job(_, n=31): return n if n < 2 else job(0, n - 1) + job(0, n - 2)"
WEB_APP = """
import flask
app = flask.Flask(__name__)
@app.get("/")
def index(): return {"rows": [{"id": i, "name": str(i)} for i in range(50)]}
"""


def compare(name: str, command: Command, folder: Path) -> list[object]:
    runs = interleaved({"bare": command, "cprof": [CPROF, "run", "-q", *command]}, folder, ROUNDS, budget=60)
    slowdown = Ratio.of([run.elapsed for run in runs["cprof"]], [run.elapsed for run in runs["bare"]])
    cpu = Ratio.of([run.cpu for run in runs["cprof"]], [run.cpu for run in runs["bare"]])
    return [name, f"{cprof.load(folder / 'profile.cprof').stats.rate:,.0f} Hz", slowdown, cpu]


def seconds_a_request(prefix: Command, folder: Path) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = [*prefix, PYTHON, "-m", "gunicorn", "--log-level=error", "-b", f"fd://{listener.fileno()}", "web:app"]
        with subprocess.Popen([str(word) for word in server], cwd=folder, pass_fds=[listener.fileno()]) as process:
            time.sleep(1)
            load = ["wrk", "-t1", "-c8", "-d2s", f"http://127.0.0.1:{listener.getsockname()[1]}/"]
            report = subprocess.run(load, capture_output=True, text=True).stdout
            process.terminate()
    return 1 / float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])


def web_server(folder: Path) -> list[object]:
    (folder / "web.py").write_text(WEB_APP)
    pairs = [(seconds_a_request([CPROF, "run", "-q"], folder), seconds_a_request([], folder)) for _ in range(ROUNDS)]
    recorded, bare = zip(*pairs, strict=True)
    name = f"Flask on gunicorn, {1 / statistics.median(bare):,.0f} requests a second"
    return [name, f"{cprof.load(folder / 'profile.cprof').stats.rate:,.0f} Hz", Ratio.of(recorded, bare), ""]


with tempfile.TemporaryDirectory() as scratch:
    rows: list[list[object]] = [["whole runs", "rate", "slowdown", "total CPU"]]
    for benchmark, loops in PYPERFORMANCE.items():
        script = SUITE / f"bm_{benchmark}/run_benchmark.py"
        rows.append(compare(benchmark, [PYTHON, script, "--worker", "-l", loops, "-n1", "-w0"], Path(scratch)))
    rows.append(compare("numpy on 4 threads", [PYTHON, "-c", THREADS.format(NUMPY)], Path(scratch)))
    free_threaded = BUILD / "venvs/3.14t/bin/python"
    rows.append(compare("4 busy free-threaded threads", [free_threaded, "-c", THREADS.format(FIB)], Path(scratch)))
    rows.append(web_server(Path(scratch)))
    print_table(rows)
