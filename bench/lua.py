"""Lua: the slowdown at 1 kHz beside a debug.sethook sampler, and each marker call from Lua and C beside its floor."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD, CPROF, ROOT, WORKLOADS, Ratio, interleaved, print_table

PROGRAMS = ROOT / "bench/programs"
ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 11


def output(*command: object) -> str:
    environment = os.environ | {"PKG_CONFIG_PATH": str(BUILD / "lib/pkgconfig")}
    return subprocess.check_output([str(word) for word in command], text=True, env=environment)


def with_fixed_work(workload: Path, folder: Path) -> Path:
    """split.lua runs for a set time, which no profiler can lengthen."""
    timed = "repeat part() until os.clock() - from >= 0.1"
    copy = folder / workload.name
    copy.write_text(workload.read_text().replace(timed, "for _ = 1, 20 do part() end"))
    return copy


def slowdowns(folder: Path) -> None:
    rows: list[list[object]] = [
        ["workload", "cprof", "achieved rate", "floor: empty handler, idle thread", "debug.sethook sampler"]
    ]
    for workload in sorted(WORKLOADS.glob("*.lua")):
        script = with_fixed_work(workload, folder)
        commands = {
            "plain": ["lua5.4", script],
            "cprof": [CPROF, "run", "-q", script],
            "floor": ["env", "FLOOR=1", f"LD_PRELOAD={BUILD}/bench/floors.so", "lua5.4", script],
            "hook": ["lua5.4", PROGRAMS / "hook_sampler.lua", script],
        }
        times = {
            name: [run.elapsed for run in runs] for name, runs in interleaved(commands, folder, ROUNDS, 30).items()
        }
        rate = re.findall(r"\d+ Hz", output(CPROF, "report", folder / "profile.cprof"))[0]
        cprof, floor, hook = (Ratio.of(times[name], times["plain"]) for name in ("cprof", "floor", "hook"))
        rows.append([workload.name, cprof, rate, floor, hook])
    print_table(rows)


def marker_costs(folder: Path) -> None:
    flags = output("pkg-config", "--cflags", "--libs", "cprof-lua", "lua5.4").split()
    output("cc", "-O2", PROGRAMS / "marker_costs.c", "-o", folder / "costs", *flags)
    rows = [["call", "floor", "on", "off"]]
    for line in output(folder / "costs").splitlines():
        name, *numbers = line.split(",")
        floor, *costs = map(float, numbers)
        rows.append([name, f"{floor:.0f} ns", *(f"{cost:.0f} ns, {cost / floor:.2f}x" for cost in costs)])
    print_table(rows)


with tempfile.TemporaryDirectory() as scratch:
    slowdowns(Path(scratch))
    print()
    marker_costs(Path(scratch))
