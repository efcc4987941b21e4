"""Modules of CPython's own test suite pass under `cprof run` wherever they pass without it."""

import re
import subprocess

from support import BUILD, CPROF

PYTHON = BUILD / "venvs/debian/bin/python"
MODULES = "json re select selectors poll epoll signal threading threadsignals subprocess os posix fcntl time gc sys"


def start(folder, module, *prefix):
    folder.mkdir()
    with open(folder / "log", "w") as log:
        command = [*prefix, PYTHON, "-m", "test", "-v", f"test_{module}"]
        return subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def failures(folder):
    log = (folder / "log").read_text(errors="replace")
    assert re.search(r"^Ran [1-9]\d* tests", log, re.MULTILINE), log
    return set(re.findall(r"^(?:FAIL|ERROR): \w+ \(([\w.]+)\)", log, re.MULTILINE))


def test_cpython_modules(tmp_path):
    # They mostly sleep, so they run side by side.
    runs = {module: start(tmp_path / module, module, CPROF, "run", "-q") for module in MODULES.split()}
    for module in [module for module, process in runs.items() if process.wait() != 0]:
        plain = tmp_path / f"{module}-plain"
        assert start(plain, module).wait() != 0, (tmp_path / module / "log").read_text(errors="replace")[-5000:]
        assert failures(tmp_path / module) <= failures(plain)
    for module in runs:
        failures(tmp_path / module)
        assert (tmp_path / module / "profile.cprof").exists()
