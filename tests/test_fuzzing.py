"""Mutated files never crash the loader or a query. Set CPROF_FUZZ_RUNS for a longer run."""

import os
import shutil

from support import BUILD, ROOT, run
from test_loading import random_recording


def test_mutated_files(tmp_path):
    for seed in range(6):
        (tmp_path / f"records{seed}").write_bytes(random_recording(seed, steps=2 + 3 * seed).records)
    shutil.copy(ROOT / "tests/data/version1.cprof", tmp_path)
    runs = os.environ.get("CPROF_FUZZ_RUNS", "5000")
    fuzzer = "setarch", "-R", BUILD / "bin/fuzz_profile", "-seed=1", f"-runs={runs}", "-timeout=20", tmp_path
    assert f"Done {runs} runs" in run(*fuzzer, cwd=tmp_path, timeout=None).stderr
