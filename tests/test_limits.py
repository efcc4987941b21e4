"""Past a limit of docs/limits.md comes a clear refusal, within 1 GB of memory and 10 s of CPU."""

import struct

import pytest
import synthetic as s
from support import CPROF, run

CAPPED = "prlimit", f"--as={1 << 30}", "--cpu=10", CPROF
MEGABYTES = 30_000_000


def file_of(records, times=1):
    file, main = s.one_thread()
    for line in range(1, 120):
        main.stream.frame(f"f (a.py:{line})")
    file.end_segment()
    return s.HEADER + file.segments[0] + s.segment(records) * times


def many_stacks():
    roots = b"".join(
        b"\0" + bytes([root]) + (b"\1" + bytes([rest])) * 16000 for root in range(1, 120) for rest in range(1, 12)
    )
    return s.record(s.STACKS, roots)


BOMBS = {
    "padding": lambda: file_of(s.record(99, bytes(MEGABYTES)), 100),
    "samples": lambda: file_of(s.record(s.SAMPLES, bytes(MEGABYTES)), 100),
    "markers": lambda: file_of(s.record(s.MARKERS, 1, struct.pack("<HHQB", 13, 0, 1, 0) * 4_000_000), 100),
    "problems": lambda: file_of(s.record(s.PROBLEM, 1, 0, "x") * 5_000_000, 100),
    "stacks": lambda: file_of(many_stacks()),
}


def refusal(path):
    result = run(*CAPPED, "report", path, status=1)
    assert result.stderr.count("\n") == 1
    return result.stderr


@pytest.mark.parametrize("kind", BOMBS)
def test_a_file_that_expands_without_bound(tmp_path, kind):
    (tmp_path / "bomb.cprof").write_bytes(BOMBS[kind]())
    assert "bomb.cprof expands far more than a recording can" in refusal(tmp_path / "bomb.cprof")


@pytest.mark.parametrize("start, cause", [(s.HEADER, "larger than the 16 GiB"), (b"GIF89a", "not a .cprof file")])
def test_a_huge_file_is_not_read(tmp_path, start, cause):
    with open(tmp_path / "huge.cprof", "wb") as sparse:
        sparse.write(start)
        sparse.truncate(17 << 30)
    try:
        assert cause in refusal(sparse.name)
    finally:
        (tmp_path / "huge.cprof").unlink()


def test_an_endless_device_is_not_read_and_a_pipe_is(tmp_path):
    assert "not a .cprof file" in refusal("/dev/zero")
    file, main = s.one_thread()
    main.run("piped (a.py:1)", 5)
    assert (
        "piped" in run("sh", "-c", 'cat "$1" | "$0" report /dev/stdin', CPROF, file.save(tmp_path / "a.cprof")).stdout
    )


def test_an_oversized_segment_is_damage(tmp_path):
    (tmp_path / "a.cprof").write_bytes(file_of(s.record(99, bytes(65 << 20)), 100))
    assert "the file is damaged: 16 parts" in run(*CAPPED, "report", tmp_path / "a.cprof").stdout


@pytest.mark.parametrize("depth, whole", [(16384, True), (16385, False)])
def test_the_deepest_stack(tmp_path, depth, whole):
    file, main = s.one_thread()
    main.run(";".join(["f (a.py:1)"] * depth), 5)
    path = file.save(tmp_path / "a.cprof")
    assert ("malformed" not in run(*CAPPED, "report", path).stdout) == whole
    assert s.own_ms(path) == {"f" if whole else "[no stack]": 5}
