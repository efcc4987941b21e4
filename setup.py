"""Builds through the Makefile. The package carries the whole core in cprof/_prefix."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.install_scripts import install_scripts


def version() -> str:
    return str(re.findall(r'CPROF_VERSION "(.*)"', Path("core/include/cprof.h").read_text())[0])


def check_requirements() -> None:
    if sys.platform != "linux" or sys.implementation.name != "cpython":
        raise SystemExit("cprof needs CPython on Linux")
    lacking = [] if shutil.which("make") else ["make"]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        lacking.append(f"python{sysconfig.get_python_version()}-dev")
    if lacking:
        print(f"cprof needs more packages. On Debian or Ubuntu: apt-get install {' '.join(lacking)}", file=sys.stderr)
    if subprocess.run(["sh", "tools/check-requirements"]).returncode or lacking:
        raise SystemExit(1)


def command_search_path() -> str:
    """Where the library is, seen from the command, under each way of installing."""
    python = f"python{sysconfig.get_python_version()}{sys.abiflags}"
    sites = [
        "..",
        f"../lib/{python}/site-packages",
        f"../lib64/{python}/site-packages",
        f"../lib/{python}/dist-packages",
    ]
    for scheme in sysconfig.get_default_scheme(), "posix_user":
        sites.append(os.path.relpath(sysconfig.get_path("platlib", scheme), sysconfig.get_path("scripts", scheme)))
    folders = [f"{site}/cprof/_prefix/lib" for site in dict.fromkeys(sites)] + ["../lib"]
    return ":".join(f"$$ORIGIN/{folder}" for folder in folders)


class BuildWithMake(build_ext):
    def run(self) -> None:
        if self.inplace or self.editable_mode:
            raise SystemExit("cprof has no editable install. To work on it: make build/venvs/main")
        check_requirements()
        shutil.rmtree(Path(self.build_lib, "cprof"), ignore_errors=True)
        variables = {
            "BUILD": self.build_temp,
            "SITE": self.build_lib,
            "PYTHON": sys.executable,
            "COMMAND_RPATH": command_search_path(),
        }
        command = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "python-package"]
        command += [f"{name}={value}" for name, value in variables.items()]
        if subprocess.run(command, env=os.environ | {"MAKEFLAGS": ""}).returncode:
            raise SystemExit("cprof's build failed: see the compiler's messages above")


class InstallCommand(install_scripts):
    """The `cprof` on the PATH is the C program itself, with no Python to start first."""

    def run(self) -> None:
        super().run()
        built = Path(self.distribution.get_command_obj("build").build_lib, "cprof/_prefix/bin/cprof")
        os.makedirs(self.install_dir, exist_ok=True)
        self.outfiles.append(shutil.copy(built, self.install_dir))


# Not in the checkout itself, where pytest would find the entry point of a plugin that it cannot import.
METADATA_FOLDER = "build"
os.makedirs(METADATA_FOLDER, exist_ok=True)

setup(
    options={"egg_info": {"egg_base": METADATA_FOLDER}},
    version=version(),
    ext_modules=[Extension("cprof._cprof", sources=[])],
    cmdclass={"build_ext": BuildWithMake, "install_scripts": InstallCommand},
)
