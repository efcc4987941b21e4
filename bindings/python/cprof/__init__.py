"""A sampling profiler and marker tracer for Python, Lua and native code.

with cprof.Session() as session:
    work()
print(session.profile())
"""

import os

from ._cprof import (
    Error,
    FileError,
    Flow,
    FormatError,
    MarkerType,
    OptionError,
    Profile,
    Row,
    Span,
    StateError,
    Table,
    __version__,
    clear_pages,
    counter,
    load,
    loads,
    mark,
    merge,
    page,
    span,
    start_method_tracing,
    stop_method_tracing,
    thread_cpu_time_ns,
)
from ._session import Session, start, stop

# After the extension's names, so that `import cprof` is enough for cprof.wsgi.Middleware. They import nothing more.
from . import asgi, dask, wsgi  # isort: skip

__all__ = [
    "Error",
    "FileError",
    "Flow",
    "FormatError",
    "MarkerType",
    "OptionError",
    "Profile",
    "Row",
    "Session",
    "Span",
    "StateError",
    "Table",
    "__version__",
    "asgi",
    "clear_pages",
    "counter",
    "dask",
    "get_include",
    "get_lua_cpath",
    "load",
    "loads",
    "mark",
    "merge",
    "page",
    "span",
    "start",
    "start_method_tracing",
    "stop",
    "stop_method_tracing",
    "thread_cpu_time_ns",
    "wsgi",
]


def get_include() -> str:
    """The folder that holds cprof.h. The library and pkg-config's files are in ../lib."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "_prefix", "include")


def get_lua_cpath() -> str:
    """The entry of Lua's `package.cpath` that finds the Lua module, for a Lua 5.4 inside this process."""
    return os.path.join(os.path.dirname(get_include()), "lib", "lua", "5.4", "?.so")


def load_ipython_extension(shell: object) -> None:
    """Called by `%load_ext cprof`."""
    from ._magics import register

    register(shell)
