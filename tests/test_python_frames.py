"""The lines of Python's frames, and frames that the interpreter did not make itself."""

import json
import textwrap

import pytest
from support import PYTHON_VERSIONS, ROOT, SPIN, compile_c, python, run

WALKER = ROOT / "tests/walker"


def sampled(version, source, *arguments, **options):
    """Samples a program's main(). Returns the Python stacks, root first, as lists of [name, line]."""
    ending = """
        import cprof, json
        with cprof.Session() as session: main()
        stacks = [[[f.name, f.line] for f in each.stack if f.kind == "python"] for each in session.profile().samples]
        print(json.dumps(stacks))
    """
    program = textwrap.dedent(source).lstrip("\n") + SPIN + textwrap.dedent(ending)
    return json.loads(run(python(version), "-c", program, *arguments, **options).stdout)


@pytest.fixture(scope="module")
def line_finder(tmp_path_factory):
    output = tmp_path_factory.mktemp("lines") / "lines.so"
    return compile_c(WALKER / "lines.c", output, "-shared", "-fPIC", f"-I{ROOT}/core", cprof=True)


@pytest.mark.parametrize(
    ("version", "options"), [*((version, "") for version in PYTHON_VERSIONS), ("3.12", "-Xno_debug_ranges")]
)
def test_lines_are_those_of_the_interpreter(version, options, line_finder):
    assert int(run(python(version), *options.split(), WALKER / "lines.py", line_finder).stdout) > 200_000


@pytest.mark.parametrize(("version", "jit"), [*((version, 0) for version in PYTHON_VERSIONS), ("3.13", 1), ("3.15", 1)])
def test_a_line_that_never_runs_gets_no_time(version, jit):
    source = """
        def loop():
            for x in range(3_000_000):
                if x < 0:
                    print("never")
        def main():
            import threading
            other = threading.Thread(target=loop)  # which waits for the GIL, or runs its own copy of the bytecode
            other.start(), loop(), other.join()
    """
    stacks = sampled(version, source, env={"PYTHON_JIT": jit})
    for root in "<module>", "Thread._bootstrap":
        lines = [stack[-1][1] for stack in stacks if stack and (stack[0][0], stack[-1][0]) == (root, "loop")]
        assert set(lines) <= {1, 2, 3} and lines.count(1) < len(lines) / 4


def build_evaluator(version, folder):
    include = run(python(version), "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout.strip()
    return compile_c(WALKER / "evaluator.c", folder / "evaluator.so", "-shared", "-fPIC", f"-I{include}")


@pytest.mark.parametrize("version", ["3.11", "debian"])
def test_frames_that_an_evaluator_keeps_on_the_heap(tmp_path, version):
    source = """
        import ctypes, sys
        def plain(): spin(0.1)
        def inlining(): spin(0.1)
        def deep(depth): deep(depth - 1) if depth else spin(0.1)
        deep.__code__ = deep.__code__.replace(co_stacksize=1100)  # each takes a chunk of the data stack
        def main():
            ctypes.PyDLL(sys.argv[1]).install(ctypes.py_object(inlining.__code__))
            plain(), inlining(), deep(9)
    """
    chains = [[name for name, _ in stack] for stack in sampled(version, source, build_evaluator(version, tmp_path))]
    for callers in ["plain"], ["inlining"], ["deep"] * 10:
        whole = chains.count(["<module>", "main", *callers, "spin"])
        assert whole > max(10, 0.8 * sum(callers[0] in chain for chain in chains)), callers


@pytest.mark.parametrize("version", ["3.13", "3.14t", "3.15"])
def test_a_subinterpreter_keeps_its_callers_after_it_loads_extensions(version):
    """It loads each in the main interpreter, with a thread state that is then freed."""
    guest = """
        import sys
        for _ in range(3000):
            import _symtable
            del sys.modules["_symtable"]
        def guest(): spin(0.05)
        guest()
    """
    source = f"""
        import _interpreters
        def main():
            spin(0.05)
            made = _interpreters.create()
            assert not _interpreters.run_string(made, {SPIN + textwrap.dedent(guest)!r})
            _interpreters.destroy(made)
    """
    chains = [[name for name, _ in stack] for stack in sampled(version, source)]
    assert {tuple(chain[:4]) for chain in chains if "guest" in chain} == {("<module>", "main", "<module>", "guest")}
