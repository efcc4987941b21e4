"""The viewer's page for an hour of 16 busy threads at 1 kHz: its size, and how long it takes to write, open and use."""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from export_support import chromium, convert
from reading import THREADS, build

PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def main() -> None:
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 3600
    with tempfile.TemporaryDirectory() as folder, chromium() as open_tab:
        profile = Path(folder, "hour.cprof")
        build(profile, seconds * 1000 * THREADS)
        open_tab("about:blank")
        times = [time.perf_counter()]
        path = convert(profile, ".html")
        times.append(time.perf_counter())
        page = open_tab(path.as_uri())
        page.wait_for_selector("#table table")
        page.evaluate(PAINTED)
        times.append(time.perf_counter())
        page.press("#timeline", "Enter")
        page.evaluate(PAINTED)
        times.append(time.perf_counter())
        print(f"{seconds * 1000 * THREADS:,} samples, a page of {path.stat().st_size / 1e6:.1f} MB")
        for step, start, end in zip(["load and write", "open", "select a range"], times, times[1:], strict=False):
            print(f"{step:<16} {end - start:6.2f} s")


if __name__ == "__main__":
    main()
