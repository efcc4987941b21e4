"""A sampling profiler and marker tracer for Python, Lua and native code."""

from . import _cprof as _cprof
