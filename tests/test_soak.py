"""A minute of everything at once, at 10 kHz. `make soak` makes it half an hour."""

import json
import os
import statistics

import cprof
import pytest
from native_programs import native
from support import PYTHON, ROOT, record

SECONDS = int(os.environ.get("SOAK_SECONDS", 60))


@pytest.mark.timeout(SECONDS + 180)
def test_no_crash_no_hang_and_flat_memory(tmp_path):
    command = [PYTHON, ROOT / "tests/programs/soak.py", SECONDS, native("thrower.cpp", "-shared", "-fPIC")]
    options = ["--rate", 10000, "--last", "5s", "--buffer", "8M"]
    path, result = record(tmp_path, *command, options=options, timeout=SECONDS + 120)
    outcome = json.loads(result.stdout)
    print(outcome["turns"])
    assert result.stderr == "" and len(outcome["turns"]) == 6 and min(outcome["turns"].values()) > SECONDS
    for name, sizes in zip(["program", "controller"], zip(*outcome["memory"], strict=True), strict=True):
        third = len(sizes) // 3
        middle, last = statistics.median(sizes[third : 2 * third]), statistics.median(sizes[2 * third :])
        print(f"{name}: {middle / 1e6:.1f} MB, then {last / 1e6:.1f} MB")
        assert last < middle + 8e6
    assert len(cprof.load(path).samples) > 1000
