"""What an idle link to the daemon costs, and how long the commands that reach a running program take."""

import subprocess
import tempfile
import time
from pathlib import Path

from measure import CPROF, PYTHON, WORKLOADS, Command, Ratio, interleaved, print_table

FORKS = "import os\nfor _ in range(300):\n    os.wait() if os.fork() else os._exit(0)"
SERVICE = "print(flush=True)\nwhile True:\n    sum(range(1000))"


def idle_cost(name: str, command: Command, folder: Path, rounds: int) -> list[object]:
    commands = {"plain": ["env", *command], "linked": ["env", f"CPROF_SOCKET={folder}/socket", *command]}
    runs = interleaved(commands, folder, rounds)
    plain, linked = ([run.elapsed for run in runs[key]] for key in commands)
    return [name, f"{min(plain) * 1000:.0f} ms", Ratio.of(linked, plain)]


def latencies(folder: Path) -> list[list[object]]:
    command = [str(CPROF), "run", "-q", "--last", "30s", str(PYTHON), "-c", SERVICE]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as service:
        try:
            time.sleep(3)
            commands: dict[str, Command] = {
                words: [CPROF, *words.split(), "--pid", service.pid] for words in ["ps", "dump", "record -q --last 3s"]
            }
            runs = interleaved(commands, folder, 9)
        finally:
            service.terminate()
    return [[name, f"{min(run.elapsed for run in runs[name]) * 1000:.0f} ms"] for name in commands]


def main(folder: Path) -> None:
    with subprocess.Popen([CPROF, "daemon", "--socket", folder / "socket"], stderr=subprocess.PIPE) as daemon:
        try:
            assert daemon.stderr and daemon.stderr.readline()
            rows = [
                idle_cost("calls.py", [PYTHON, WORKLOADS / "calls.py"], folder, 9),
                idle_cost("mixed.py", [PYTHON, WORKLOADS / "mixed.py"], folder, 9),
                idle_cost("starting Python", [PYTHON, "-c", ""], folder, 41),
                idle_cost("300 forks", [PYTHON, "-c", FORKS], folder, 9),
            ]
        finally:
            daemon.terminate()
    print_table([["program", "plain", "linked to an idle daemon"], *rows])
    print()
    print_table([["command", "fastest of 9"], *latencies(folder)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
