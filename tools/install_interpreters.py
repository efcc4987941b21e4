"""Installs the interpreters of interpreters.txt, from conda-forge, into the given folder."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(folder: Path) -> None:
    for line in Path(__file__).with_name("interpreters.txt").read_text().splitlines():
        name, *packages = line.split()
        done = folder / name / ".installed"
        if name.startswith("#") or done.exists():
            continue
        print("installing", name, flush=True)
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, folder / name, show_progress=False)
        done.touch()


asyncio.run(install(Path(sys.argv[1])))
