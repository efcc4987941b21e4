"""`pip install`, from a copy of the sources into a fresh environment."""

import shutil

import pytest
from support import ROOT, compile_c, python, run, write


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place = tmp_path_factory.mktemp("a place")
    shutil.copytree(ROOT, place / "source", ignore=shutil.ignore_patterns("build", ".*", "node_modules"))
    run(python("3.13"), "-m", "venv", place / "venv")
    return place


def install(place, **options):
    return run(place / "venv/bin/pip", "install", place / "source", timeout=900, **options)


def test_a_missing_package_is_named(place):
    (place / "headers").mkdir()
    write(place / "headers/zstd.h", "#error not installed")
    result = install(place, env={"CPATH": place / "headers"}, status=1)
    assert "apt-get install libzstd-dev" in result.stdout + result.stderr


@pytest.mark.timeout(1000)
def test_install_runs_the_main_job(place):
    install(place, env={"CFLAGS": "-O0"})  # builds in a third of the time
    shutil.move(place / "source", place / "moved")
    command, interpreter = place / "venv/bin/cprof", place / "venv/bin/python"
    assert command.read_bytes().startswith(b"\x7fELF")
    write(place / "app.py", "import os, zlib\ndef squeeze(): zlib.compress(os.urandom(9_000_000))\nsqueeze()")
    assert "zlib.compress" in run(command, "run", "-o", "app.cprof", "-o", "app.html", "app.py", cwd=place).stderr
    assert "squeeze" in run(interpreter, "-m", "cprof", "report", "--tree", "app.cprof", cwd=place).stdout

    script = "import cprof; print(cprof.get_include()); print(cprof.get_lua_cpath())"
    include, cpath = run(interpreter, "-c", script).stdout.splitlines()
    source = write(
        place / "user.c", "#include <cprof.h>\nint main(void) { return cprof_abi_version() != CPROF_ABI_VERSION; }"
    )
    library = f"{include}/../lib"
    run(compile_c(source, place / "user", f"-I{include}", f"-L{library}", f"-Wl,-rpath,{library}", "-lcprof"))
    run("lua5.4", "-e", "require('cprof').mark('a')", env={"LUA_CPATH_5_4": cpath})

    run(place / "venv/bin/pip", "uninstall", "-y", "cprof")
    assert not list((place / "venv").rglob("*cprof*"))
