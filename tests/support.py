"""Where the build is, and how tests run programs with it."""

import os
import subprocess
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("CPROF_BUILD", ROOT / "build"))
TOOLS = Path(os.environ.get("CPROF_TOOLS", Path.home() / ".cache/cprof"))
WORKLOADS = ROOT / "bench/workloads"
CPROF = BUILD / "bin/cprof"

# Each has this build of cprof installed. The main one also sees the pip packages of tools/needs.
PYTHON = BUILD / "venvs/main/bin/python"
PYTHON_VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]


# Source for the start of a test's program.
SPIN = """\
import time
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000): pass
"""


def python(version):
    return BUILD / "venvs" / version / "bin/python"


def run(*command, status=0, timeout=120, env=None, **options):
    """Runs a command to its end and checks its exit status, unless that is None."""
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        **options,
    )
    assert status in (None, result.returncode), f"status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def write(path, source):
    path.write_text(textwrap.dedent(source).lstrip("\n"))
    return path


def pkg_config(*arguments, prefix=BUILD):
    return run("pkg-config", *arguments, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}).stdout.split()


def compile_c(source, output, *options, cprof=False):
    """Compiles C or C++. `cprof` links it to the library as a user would, through pkg-config."""
    if cprof:
        options += tuple(pkg_config("--cflags", "--libs", "cprof"))
    compiler = "c++" if Path(source).suffix == ".cpp" else "cc"
    run(compiler, "-O2", "-D_GNU_SOURCE", "-pthread", source, "-o", output, *options)
    return output


class Stacks(dict):
    """Seconds by stack, a stack being a tuple of folded frames, root first."""

    @property
    def total(self):
        return sum(self.values())

    def under(self, name):
        """Only the stacks that hold that function."""
        return Stacks({stack: seconds for stack, seconds in self.items() if name in names(stack)})


def names(stack):
    """The function names of folded frames, without their files and libraries."""
    return [frame if frame[0] == "[" else frame.rsplit(" (" if frame[-1] == ")" else " [", 1)[0] for frame in stack]


def in_order(stack, *wanted):
    """Whether the stack has those functions in that order, with any others between."""
    rest = iter(names(stack))
    return all(name in rest for name in wanted)


def stacks(profile, *options):
    folded = Path(profile).with_suffix(".folded")
    run(CPROF, "convert", profile, folded, *options)
    lines = (line.rsplit(" ", 1) for line in folded.read_text().splitlines())
    return Stacks({tuple(stack.split(";")): int(microseconds) / 1e6 for stack, microseconds in lines})


def record(folder, *command, options=(), **run_options):
    """Runs a command under `cprof run` in that folder. Returns the profile's path and the finished process."""
    result = run(CPROF, "run", "-q", *options, "--", *command, cwd=folder, **run_options)
    return folder / "profile.cprof", result


def cpu_under(profile, name):
    return stacks(profile, "--weight", "cpu").under(name).total
