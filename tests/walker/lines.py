"""Compares the walker's line for every instruction of much of the standard library with that of co_lines()."""

import ctypes
import dis
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

import cprof  # noqa: F401

# Long steps between lines in both directions, a long line, and a loop whose jump needs a prefix.
UNUSUAL = "def f(xs):\n for x in xs:\n  if x:\n   x = [" + "x.y, " * 400 + "\n" * 70_000 + "g(x)]\n"

find_lines = ctypes.PyDLL(sys.argv[1]).find_lines
find_lines.argtypes = [ctypes.py_object, *[ctypes.c_size_t] * 3, ctypes.c_void_p]


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def found(code: CodeType) -> list[int]:
    """Starts with the line of a frame that has not begun."""
    lines = (ctypes.c_int * (len(code.co_code) // 2 + 1))()
    first, step = (id(code) + CodeType.__basicsize__ - 2, 2) if sys.version_info >= (3, 11) else (0, 1)
    find_lines(code, first, step, len(lines), lines)
    return list(lines)


def expected(code: CodeType) -> list[int]:
    own = [line for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    lines, prefixes = own[:], 0
    for instruction in dis.get_instructions(code) if None in own and sys.version_info < (3, 13) else ():
        at = instruction.offset // 2
        if instruction.opname in ("JUMP_ABSOLUTE", "JUMP_BACKWARD") and own[at] is None:
            lines[at - prefixes : at + 1] = [own[instruction.argval // 2]] * (prefixes + 1)
        prefixes = prefixes + 1 if instruction.opname == "EXTENDED_ARG" else 0
    return [line or code.co_firstlineno for line in [None, *lines]]


library = Path(sysconfig.get_path("stdlib"))
paths = [*library.glob("*.py"), *library.glob("asyncio/*.py")]
count = 0
for name, source in [("unusual", UNUSUAL), *((str(path), path.read_bytes()) for path in paths)]:
    for code in nested(compile(source, name, "exec")):
        pairs = list(zip(found(code), expected(code), strict=True))
        wrong = [(index, *pair) for index, pair in enumerate(pairs, -1) if pair[0] != pair[1]]
        assert not wrong, f"{code}: (index, found, expected) {wrong[:5]}"
        count += len(pairs)
print(count)
