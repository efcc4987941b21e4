"""Each system's clocks, with one program: run on Linux and under wine, and linked for macOS and FreeBSD."""

import sys

import pytest
from support import ROOT, run


def build(tmp_path, system, *compiler):
    sources = ROOT / "tests/platforms/clocks.c", ROOT / f"core/platform/{system}/clocks.c"
    options = "-std=gnu11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/core", "-pthread"
    run(*compiler, *options, *sources, "-o", tmp_path / "clocks.exe", timeout=900)
    return tmp_path / "clocks.exe"


def test_linux(tmp_path):
    assert run(build(tmp_path, "linux", "cc", "-D_GNU_SOURCE")).stdout == "ok\n"


def test_windows_under_wine(tmp_path):
    program = build(tmp_path, "windows", "x86_64-w64-mingw32-gcc", "-static")
    # Without these overrides a new prefix offers to download Mono and Gecko.
    env = {"WINEPREFIX": tmp_path / "wine", "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    try:
        assert run("wine", program, env=env, timeout=220).stdout == "ok\n"
    finally:
        run("wineserver", "--kill", env=env, status=None)


@pytest.mark.parametrize(
    ("system", "target", "mark"),
    [("macos", "aarch64-macos", b"/usr/lib/libSystem"), ("freebsd", "x86_64-freebsd", b"/libexec/ld-elf.so")],
)
def test_links(tmp_path, system, target, mark):
    assert mark in build(tmp_path, system, sys.executable, "-m", "ziglang", "cc", "-target", target).read_bytes()
