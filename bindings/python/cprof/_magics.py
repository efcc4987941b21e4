"""%cprof and %%cprof.

A cell magic cannot await, and gives its cell a second scope of errors. So the `%%cprof` line is rewritten into a call
that starts a session, the rest runs as the plain cell that it is, and an event at the cell's end shows the profile.
"""

import io
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from keyword import iskeyword
from typing import Any

from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.core.magic import needs_local_scope, no_var_expand
from IPython.display import display

from ._cprof import Error
from ._display import profile_bundle
from ._kernel import without_kernel, write_cells
from ._session import Session

HELP = """Profile a statement or a cell, and show the result.

    %cprof [OPTIONS] STATEMENT
    %%cprof [OPTIONS]

--as NAME            keep the Profile in that variable
-o FILE              save it too, in the format of the suffix; may be repeated
-q                   show nothing
--weight W           wall, cpu or gil
--rate HZ            samples a second (1000)
--threads PATTERN    only those threads
--duration T         stop recording after that long
--last T             keep only the recent past
--buffer SIZE        the memory for the recording (64M)
--no-native, --no-children, --no-auto-markers, --trace
"""
SESSION_VALUES = {"--rate", "--threads", "--categories", "--duration", "--last", "--buffer", "--max-size"}
SWITCHES: dict[str, dict[str, object]] = {
    "--no-native": {"native": False},
    "--no-children": {"children": False},
    "--no-auto-markers": {"auto_markers": False},
    "--trace": {"mode": "trace"},
    "--view": {},
}


@dataclass
class Options:
    session: dict[str, Any] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    variable: str | None = None
    weight: str | None = None
    quiet: bool = False
    statement: str = ""

    def take(self, option: str, value: str) -> None:
        if option in SESSION_VALUES:
            self.session[option[2:].replace("-", "_")] = value
        elif option in ("-o", "--output"):
            self.outputs.append(value)
        elif option == "--weight" and value in ("wall", "cpu", "gil", "wait"):
            self.weight = value
        elif option == "--as" and value.isidentifier() and not iskeyword(value):
            self.variable = value
        else:
            raise UsageError(f"{option} cannot be {value!r}")


def first_word(text: str) -> tuple[str, str]:
    """Splits off one word as a shell would, and leaves the rest as it was typed."""
    rest = io.StringIO(text)
    lexer = shlex.shlex(rest, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return lexer.get_token() or "", rest.read().lstrip()
    except ValueError as error:
        raise UsageError(f"{error} in {text}") from None


def parse(line: str) -> Options:
    options = Options(statement=line.strip())
    while options.statement.startswith("-"):
        word, options.statement = first_word(options.statement)
        option, equals, value = word.partition("=")
        if word == "--":
            break
        if word in ("-q", "--quiet"):
            options.quiet = True
        elif word in SWITCHES:
            options.session |= SWITCHES[word]
        elif option in SESSION_VALUES | {"-o", "--output", "--weight", "--as"}:
            if not equals:
                value, options.statement = first_word(options.statement)
            options.take(option, value)
        else:
            raise UsageError(f"unknown option {word}: %cprof? lists them")
    return options


def parse_for_cell(line: str) -> Options:
    options = parse(line)
    if options.statement and not options.statement.startswith("#"):
        raise UsageError(f"%%cprof takes only options on its line, not {options.statement!r}")
    return options


def start(options: Options, awaits: bool = False) -> Session:
    # Every plain cell blocks the kernel's event loop, which is no finding.
    defaults: dict[str, Any] = {} if awaits else {"categories": "-asyncio"}
    try:
        for output in options.outputs:
            Session(output=output).close()  # a wrong suffix is found before the cell runs
        return Session(**defaults | options.session).start()
    except Error as error:
        raise UsageError(str(error)) from None


def finish(shell: Any, session: Session, options: Options) -> None:
    try:
        session.stop()
        profile = without_kernel(session.profile())
    finally:
        session.close()
    write_cells(profile)
    if options.variable:
        shell.user_ns[options.variable] = profile
    for output in options.outputs:
        try:
            profile.save(output, **({} if output.lower().endswith(".cprof") else {"weight": options.weight}))
        except Error as error:
            print(f"cprof: {error}", file=sys.stderr)
    if not options.quiet:
        display(profile_bundle(profile, options.weight), raw=True)


@contextmanager
def profiling(shell: Any, options: Options) -> Iterator[None]:
    session = start(options)
    try:
        yield
    finally:
        finish(shell, session, options)


def begin_cell(line: str, awaits: bool) -> None:
    shell: Any = get_ipython()
    options = parse_for_cell(line)
    depth = 1  # a cell may run others

    def cell_began() -> None:
        nonlocal depth
        depth += 1

    def cell_ended() -> None:
        nonlocal depth
        depth -= 1
        if not depth:
            shell.events.unregister("pre_execute", cell_began)
            shell.events.unregister("post_execute", cell_ended)
            finish(shell, session, options)

    session = start(options, awaits)
    shell.events.register("pre_execute", cell_began)
    shell.events.register("post_execute", cell_ended)


def rewrite_cell(lines: list[str]) -> list[str]:
    name, _, line = lines[0].strip().partition(" ") if lines else ("", "", "")
    if name != "%%cprof" or "".join(lines[1:]).lstrip().startswith("%%"):
        return lines
    awaits = any("await" in text or "async" in text for text in lines)
    return [f"__import__('cprof')._magics.begin_cell({line!r}, {awaits})\n", *lines[1:]]


def register(shell: Any) -> None:
    @no_var_expand
    @needs_local_scope
    def magic(line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> object:
        if cell is not None:  # another cell magic follows, or this was called by name
            options = parse_for_cell(line)
            source = shell.transform_cell(cell)
        else:
            options = parse(line)
            source = shell.transform_cell(options.statement)
        if not source.strip():
            raise UsageError("%cprof needs a statement")
        name = shell.compile.cache(source)
        try:
            code = shell.compile(source, name, "eval")
        except SyntaxError:
            code = None
        code = code or shell.compile(source, name, "exec")
        with profiling(shell, options):
            return eval(code, shell.user_global_ns, local_ns)

    magic.__doc__ = HELP
    shell.register_magic_function(magic, "line_cell", "cprof")
    if rewrite_cell not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(rewrite_cell)
