"""A minute of everything at once, at 10 kHz. `make soak` makes it half an hour, or SOAK_SECONDS."""

import json
import os
import statistics

import cprof
import pytest
from native_programs import native
from support import PYTHON, ROOT, record, write

SECONDS = int(os.environ.get("SOAK_SECONDS", 60))
# How much the last third may hold beyond the middle one, however long the run.
LEEWAY = {"megabytes": 8, "mappings": 40, "descriptors": 15, "threads": 6}


@pytest.mark.timeout(SECONDS + 180)
def test_no_crash_no_hang_and_flat_memory(tmp_path):
    command = [PYTHON, ROOT / "tests/programs/soak.py", SECONDS, native("thrower.cpp", "-shared", "-fPIC")]
    options = ["--rate", 10000, "--last", "5s", "--buffer", "8M"]
    path, result = record(tmp_path, *command, options=options, timeout=SECONDS + 120)
    outcome = json.loads(result.stdout)
    print(outcome["turns"])
    assert result.stderr == "" and len(outcome["turns"]) == 6 and min(outcome["turns"].values()) > SECONDS
    for name, amounts in outcome["held"].items():
        third = len(amounts) // 3
        middle, last = statistics.median(amounts[third : 2 * third]), statistics.median(amounts[2 * third :])
        print(f"{name}: {middle:.1f}, then {last:.1f}")
        assert last < middle + LEEWAY[name.split()[-1]], name
    kinds = {frame.kind for sample in cprof.load(path).samples for frame in sample.stack}
    assert kinds >= {"python", "lua", "native"}


HEAP = """
    import ctypes, threading, time, cprof
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("sizes", ctypes.c_size_t * 10)]})
    def megabytes():
        sizes = mallinfo().sizes
        return (sizes[4] + sizes[7]) / 1e6  # in mappings of their own, and in the arenas
    before = megabytes()
"""


def heap_growth(folder, source):
    script = write(folder / "app.py", HEAP + source + "print(megabytes() - before)")
    path, result = record(folder, PYTHON, script, options=["--no-auto-markers"])
    return cprof.load(path), float(result.stdout)


# A minute of the soak is too short to tell these two from a leak.
def test_the_names_of_functions_that_are_gone_are_forgotten(tmp_path):
    source = """
    for number in range(30_000):
        exec(compile("cprof.mark('here', stack=True)", f"{number:0900}.py", "exec"))
    time.sleep(0.1)
    """
    profile, growth = heap_growth(tmp_path, source)
    assert len({frame.file for marker in profile.markers for frame in marker.stack or []}) > 25_000
    assert growth < 12


def test_threads_that_have_ended_are_forgotten(tmp_path):
    source = """
    for _ in range(10_000):
        thread = threading.Thread(target=cprof.mark, args=["here"])
        thread.start(); thread.join()
    deadline = time.monotonic() + 10
    while megabytes() > before + 3 and time.monotonic() < deadline: time.sleep(0.1)
    """
    profile, growth = heap_growth(tmp_path, source)
    assert len(profile.threads) > 5000 and growth < 3.5
