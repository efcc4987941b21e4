"""The C and C++ examples, built through pkg-config as their comments say."""

import json

from support import CPROF, ROOT, compile_c, names, run, stacks


def span_names(profile):
    events = profile.with_suffix(".trace.json")
    run(CPROF, "convert", profile, events)
    return [event["name"] for event in json.loads(events.read_text())["traceEvents"] if event["ph"] in "XBb"]


def test_c_program(tmp_path):
    program = compile_c(ROOT / "examples/session.c", tmp_path / "jobs", "-std=c11", "-Wall", "-Werror", cprof=True)
    assert "count_primes" in run(program, cwd=tmp_path).stdout
    assert span_names(tmp_path / "jobs.cprof").count("job") == 5


def test_cpp_program(tmp_path):
    program = compile_c(ROOT / "examples/session.cpp", tmp_path / "sort", "-Wall", "-Werror", cprof=True)
    assert run(program, cwd=tmp_path).stdout == "skipped an empty batch\n"
    assert span_names(tmp_path / "sort.cprof").count("batch") == 3
    assert any("sort_batch" in name for stack in stacks(tmp_path / "sort.cprof") for name in names(stack))
