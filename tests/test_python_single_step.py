"""The Python walker, stopped after every CPU instruction, never crashes and never sees a stack that did not exist."""

from itertools import pairwise

import pytest
from support import PYTHON_VERSIONS, ROOT, compile_c, python, run
from test_python_frames import build_evaluator

PROGRAM = ROOT / "tests/walker/stepped.py"
CALLS = {
    number: line.partition("# -> ")[2].split() for number, line in enumerate(PROGRAM.read_text().splitlines(), start=1)
}


@pytest.fixture(scope="module")
def stepper(tmp_path_factory):
    output = tmp_path_factory.mktemp("stepper") / "stepper.so"
    return compile_c(ROOT / "tests/walker/stepper.c", output, "-shared", "-fPIC", f"-I{ROOT}/core", cprof=True)


def faults(stack):
    if not stack or stack[0][0] != "<module>":
        yield "no root"
    if any(anchor == "!" for _, _, anchor in stack):
        yield "anchors out of order"
    for (caller, line, _), (callee, _, anchor) in pairwise(stack):
        allowed = ["*Mortal.__del__"] if caller == "[gc]" else CALLS[int(line)]
        if f"*{callee}" in allowed:
            if anchor != "+":
                yield f"{callee} is not under the C code that called it"
        elif callee not in allowed:
            yield f"{caller} does not call {callee} on line {line}"


@pytest.mark.parametrize("version", [*PYTHON_VERSIONS, "debian"])
def test_every_instruction(version, stepper):
    check(version, run(python(version), PROGRAM, stepper).stdout)


@pytest.mark.parametrize("version", ["3.11", "debian"])
def test_every_instruction_of_frames_on_the_heap(version, stepper, tmp_path):
    check(version, run(python(version), PROGRAM, stepper, build_evaluator(version, tmp_path)).stdout)


def check(version, output):
    steps = dropped = 0
    seen, wrong = set(), {}
    for log in output.strip().split("\n\n"):
        before = None
        for line in log.splitlines():
            count, *frames = line.split()
            steps += int(count)
            if frames == ["?"]:
                dropped += int(count)
                continue
            stack = [frame.split(":") for frame in frames]
            names = [name for name, _, _ in stack]
            seen.update(names)
            wrong.update(dict.fromkeys(faults(stack), line))
            # One instruction makes or ends one call, so a stack that lacks some of its frames stands out.
            if before and (names[: len(before)] != before[: len(names)] or abs(len(names) - len(before)) > 1):
                wrong[f"a jump from {before[-1]} to {names[-1:]}"] = line
            before = names
    print(f"{version}: {steps} steps, {dropped} dropped")
    assert not wrong, "\n".join(f"{fault}: {line}" for fault, line in wrong.items())
    expected = {name.lstrip("*") for callees in CALLS.values() for name in callees}
    expected -= {"holder.<locals>.<listcomp>"}  # which has no frame from 3.12
    assert expected - seen == ({"collects", "[gc]"} if version.endswith("t") else set())
    assert steps > 50_000
    assert dropped / steps < 0.002
