"""Other projects' whole test suites give the same results under `cprof run`. `make suites` runs this."""

import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support import BUILD, CPROF, PYTHON, TOOLS, run, stacks

pytestmark = pytest.mark.timeout(0)

# With no network but its own, and the signals and buffering that the suites expect.
ALONE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
ALONE += ["env", "--default-signal", "-u", "PYTHONUNBUFFERED", "-u", "PYTHONDONTWRITEBYTECODE"]
RECORDED = [CPROF, "run", "-q", "--last", "10s", "--"]


def download(folder, release, *request):
    """Asks the system's Debian mirror for packages of any release. apt's own state does not change."""
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").stdout.split()
    state = folder / "apt"
    (state / "lists/partial").mkdir(parents=True)
    (state / "sources.list").write_text("".join(f"{kind} {mirrors[0]} {release} main\n" for kind in ["deb", "deb-src"]))
    settings = {"Etc::sourcelist": state / "sources.list", "Etc::sourceparts": "-", "State": state, "Cache": state}
    for words in ["update"], request:
        run("apt-get", *(f"-oDir::{name}={value}" for name, value in settings.items()), *words, cwd=folder, timeout=900)


def output_of(folder, *command):
    return run(*ALONE, *command, cwd=folder, status=None, timeout=None, stdin=subprocess.DEVNULL).stdout


def differences(failures):
    """What fails under cprof twice, and not without it. `failures(prefix, only)` runs a suite, or some of its tests."""
    found = failures(RECORDED, None)
    print(len(found), "failed under cprof")
    found -= failures([], found) if found else set()
    print("not in a plain run:", sorted(found))
    return found & failures(RECORDED, found) if found else found


def add_newest_tests(folder, library):
    """Only Debian's unstable release has them. Those of a later patch release's fixes fail in a plain run too."""
    download(folder, "sid", "download", *(f"libpython3.15-{part}" for part in ["testsuite", "stdlib", "minimal"]))
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "-x", package, folder / "debian")
    shutil.rmtree(library / "test")
    (folder / "debian/usr/lib/python3.15/test").rename(library / "test")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A copy, with cprof, of the installation that CPYTHON names, or else of our Python 3.15."""
    folder = tmp_path_factory.mktemp("cpython")
    chosen = os.environ.get("CPYTHON")
    copy = shutil.copytree(chosen or TOOLS / "interpreters/python3.15", folder / "python", symlinks=True)
    library = next(copy.glob("lib/python3.*/os.py")).resolve().parent
    if not chosen:
        add_newest_tests(folder, library)
    version = library.name.removeprefix("python")
    shutil.copytree(BUILD / "venvs" / version / "site", library / "site-packages", dirs_exist_ok=True)
    return copy / "bin/python3"


def test_cpython(tmp_path, python):
    def failures(prefix, only):
        # Sockets of the VSOCK kind lead out of any network namespace.
        options = "-j4", "--timeout=900", "--use=none", "--ignore=*VSOCK*", "--verbose3"
        modules = sorted({module for module, _ in only or []}) or os.environ.get("CPYTHON_TESTS", "").split()
        log = output_of(tmp_path, *prefix, python, "-m", "test", *options, *modules)
        assert re.search(r"^Total duration", log, re.MULTILINE), log[-5000:]
        print(*re.findall(r"^(?:Total tests.*|(?:All )?\d+ tests? (?:OK|failed).*)", log, re.MULTILINE))
        assert not prefix or any(
            "libregrtest" in frame for stack in stacks(tmp_path / "profile.cprof") for frame in stack
        )
        parts = re.split(r"^[\d:]+ load avg: \S+ \[[ \d/]+\] (\S+) (\w+).*$", log, flags=re.MULTILINE)[1:]
        return {
            (module, test)
            for module, verdict, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
            if verdict not in ("passed", "skipped", "ran")
            for test in re.findall(r"^(?:FAIL|ERROR): (\w+) ", text, re.MULTILINE) or [verdict]
        }

    assert differences(failures) == set()


def test_numpy(tmp_path):
    def failures(prefix, only):
        chosen = ["-k", " or ".join({name.partition("[")[0] for _, name in only})] if only else []
        output_of(
            tmp_path,
            *prefix,
            PYTHON,
            "-m",
            "pytest",
            "--pyargs",
            "numpy._core",
            "-m",
            "not slow",
            "--junit-xml=results.xml",
            *chosen,
        )
        cases = list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))
        (tmp_path / "results.xml").unlink()
        print(len(cases), "tests ran")
        assert len(cases) > (0 if only else 10_000)
        return {
            (case.get("classname"), case.get("name"))
            for case in cases
            if {"failure", "error"} & {part.tag for part in case}
        }

    assert differences(failures) == set()


def test_luacheck(tmp_path):
    download(tmp_path, "stable", "source", "lua-check")
    (source,) = tmp_path.glob("*/spec/..")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/lua").symlink_to(shutil.which("lua5.4"))  # for the specs that start the command
    busted = "env", f"PATH={tmp_path}/bin:/usr/bin:/bin", "lua", shutil.which("busted"), "--output=TAP"
    plain, recorded = (
        re.findall(r"^(?:not )?ok .*", output_of(source, *prefix, *busted), re.MULTILINE) for prefix in [[], RECORDED]
    )
    passed = sum(line.startswith("ok") for line in plain)
    print(passed, "of", len(plain), "tests passed")
    assert recorded == plain and passed > 400
    assert any("luacheck" in frame for stack in stacks(source / "profile.cprof") for frame in stack)
