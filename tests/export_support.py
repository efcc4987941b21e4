"""A profile with one of everything, and the real consumers of our formats."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from support import CPROF, ROOT, TOOLS, run
from synthetic import CUT, HOLDS_GIL, MARKER_TYPE, PROBLEM, RUNNING, WANTS_GIL, Recording, encode

MODULES = TOOLS / "node/node_modules"
# Markup, quotes, escapes, a terminal's control sequence and line breaks of several kinds.
ODD = '</script><img src=x onerror="document.title=1">&amp;\'\\ \x1b[31m\n\u2028\uffff{x} é🙂'
FLOW, OTHER_FLOW = 0xFEDC_BA98_7654_3210, 0x21

MAIN = "main (/app/app.py:3)"
HANDLE = f"{MAIN};handle (/app/app.py:12)"
# Milliseconds in the threads that are shown.
WALL, CPU, GIL = 620, 230, 130
OWN_WALL = {"deflate": 60, "handle": 30, "poll": 300, "fib": 40, "step": 70, "work": 100, "acquire": 20}


def rich_profile(path):
    file = Recording()
    parent = file.process(100)
    main = parent.thread("MainThread", main=True)
    main.run(f"{HANDLE};~_PyEval_EvalFrameDefault [python];zlib.compress!;deflate [libz.so.1]", 60)
    main.run(f"{MAIN};handle (/app/app.py:13)", 30, gil=HOLDS_GIL, page=9)
    main.wait(f"{MAIN};poll [libc.so.6]", 300)
    main.run(f"{MAIN};fib (/app/app.py:20);fib (/app/app.py:20);fib (/app/app.py:21)", 40, gil=HOLDS_GIL)
    worker = parent.thread("worker")
    worker.wait("acquire!", 20, gil=WANTS_GIL)
    # Neither of these is a whole number of intervals.
    worker.samples("run (/app/game.lua:2);step (/app/game.lua:7)", 100, 0.7, 0.4, RUNNING)
    parent.thread("parked").wait("idle (/app/app.py:40);poll [libc.so.6]", 430)
    child = file.process(200, "child", start=50).thread("MainThread", main=True)
    child.samples("work (/app/child.py:5)", 60, 1, 0.6, RUNNING, gil=HOLDS_GIL)
    child.samples("work (/app/child.py:6)", 40, 1, 0.6, RUNNING)

    main.mark("outer", 0, 90, flow=FLOW, category="queue", fields={"size": 3, "ratio": 0.5, "ok": True, "type": "t"})
    main.mark("inner", 0, 60, stack=HANDLE)
    main.page("GET /items", 60, 90, id=9, fields={"url": "/items"})
    main.mark("enqueue", 70, flow=FLOW, page=9, fields={"size": 2**62})
    worker.mark("receive", 75, text="job 7", flow=FLOW)
    child.mark("finish", 100, 120, end_flow=FLOW)
    main.mark("again", 200, flow=FLOW)
    main.mark("relay", 210, 220, end_flow=FLOW, flow=OTHER_FLOW)
    child.mark("note", 230, text="bye", end_flow=OTHER_FLOW)
    main.mark("task a", 300, 340, flow=0x31)
    main.mark("task b", 320, 360, end_flow=0x31, error="Timeout", flags=CUT)
    parent.add(MARKER_TYPE, 1, "query", "{sql} {", encode("sql", 3, "rows", 0))
    worker.mark("query", 30, 40, type=1, fields={"sql": "select 1", "rows": 4})
    for time, value in [(10, 5), (20, 7.5), (30, float("nan")), (40, 2)]:
        main.mark("queue length", time, value=value)
    return file.save(path)


def odd_profile(path):
    """Has ODD in every place that holds a program's text."""
    file = Recording(title=ODD)
    thread = file.process(name=ODD).thread(ODD + ";", main=True)
    thread.run(f"{ODD} ({ODD}.py:1)".replace(";", ","), 10)
    thread.mark(ODD, 1, 9, text=ODD, category=ODD, fields={ODD: ODD, "__proto__": 1}, error=ODD)
    thread.mark(ODD, 2, value=1)
    file.add(PROBLEM, 0, 0, ODD)
    return file.save(path)


def convert(profile, suffix, *options):
    output = profile.with_suffix(suffix)
    run(CPROF, "convert", profile, output, *options)
    return output


def perfetto(trace, *queries):
    """The rows of each query, as tuples. Fails if the importer counted an error."""
    script = ROOT / "tests/consumers/perfetto-query.js"
    printed = run("node", script, "--engine", TOOLS / "trace-processor", "--check", trace, *queries).stdout
    return [[tuple(row.values()) for row in json.loads(line)] for line in printed.split("\n") if line]


@contextmanager
def firefox_profiler(path):
    """Loads the file in the Firefox Profiler's command, and yields a function that asks it something."""
    with tempfile.TemporaryDirectory(dir="/tmp") as sessions:  # a socket's path must be short

        def ask(*words):
            return run(MODULES / ".bin/profiler-cli", *words, env={"PROFILER_CLI_SESSION_DIR": sessions}).stdout

        try:
            ask("load", path, "--session", "test")
            yield lambda *words: ask(*words, "--session", "test")
        finally:
            ask("stop", "--all")


@contextmanager
def chromium():
    """Yields a function that opens a file in a new tab. No tab has a network, and none may raise an error."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"],
        )
        errors = []

        def open_tab(url, **options):
            for context in browser.contexts:
                context.close()
            page = browser.new_context(viewport={"width": 1190, "height": 900}, offline=True, **options).new_page()
            page.on("pageerror", lambda error: errors.append(error.stack))
            page.goto(url)
            return page

        yield open_tab
        browser.close()
        assert not errors
