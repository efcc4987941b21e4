"""One table of what sessions and markers do, carried out through Python, Lua and C.

A step is `VERB ARGUMENTS -> RESULT`, the result being `ok` unless it is given. The drivers in behaviours/ carry them
out. `show VIEW` saves the session's profile, and `show VIEW FILE` looks at a file; describe.py has the views.
"""

import subprocess

import pytest
from lua_support import MODULE_PATH
from support import PYTHON, ROOT, compile_c, run

FOLDER = ROOT / "tests/behaviours"

BEHAVIOURS = {
    "states": "new; state -> stopped; start; state -> running; pause; state -> paused; resume; state -> running;"
    "stop; state -> stopped; stop; pause; resume; state -> stopped",
    "a second stop leaves a later session alone": "new; start; stop; new; start; swap; stop; swap; state -> running",
    "no profile before a start": "new; profile none.cprof -> error",
    "start begins afresh": "new; start; mark a; pause; start; state -> running; mark b; show markers -> b",
    "ensure_started keeps an equal run": "new; ensure_started; mark a; ensure_started rate=1000; mark b;"
    "show markers -> a, b; ensure_started rate=500; mark c; show markers -> c; show rate -> 500",
    "stop keeps the data": "new; mark a; start; mark b; stop; mark c; show markers -> b; show markers -> b",
    "bad options change nothing": "new rate=200; start rate=300 buffer=lots -> error; start speed=1 -> error;"
    "state -> stopped; start; show rate -> 200",
    "pause halts markers and samples": "new; start; mark a; pause; mark b; wait_for_sample -> false; resume; mark c;"
    "wait_for_sample -> true; show markers -> a, c",
    "the two pauses are independent": "new; start; pause_sampling; mark a; wait_for_sample -> false; pause; resume;"
    "wait_for_sample -> false; resume_sampling; wait_for_sample -> true; show markers -> a",
    "waiting needs a run": "new; flush -> false; wait_for_sample -> false; start; flush -> true; stop; flush -> false",
    "samples": "new; start; spin; wait_for_sample -> true; show sampled -> true",
    "markers only": "new rate=0; start; spin; mark a; show sampled -> false; show markers -> a",
    "thread filters": "new threads=nobody; start; spin; stop; show sampled -> false",
    "duration": "new duration=20ms; start; callbacks 1 -> refused; state -> stopped; stop; callbacks 1 -> refused",
    "a duration may be over at once": "new duration=1us; " + "start; stop; " * 20 + "state -> stopped",
    "the stop callback comes once a run, and cannot block": "new; start; stop; stop; callbacks 1 -> refused; start;"
    "start; callbacks 2 -> refused refused; stop_async; callbacks 3 -> refused refused refused",
    "close when running": "new; start; close; callbacks 1 -> refused; new; close; new; start; pause; close",
    "async forms": "new; start_async; state -> running; mark a; flush_async -> true; profile_async one.cprof; mark b;"
    "save_async two.cprof; state -> running; stop_async; state -> stopped; flush_async -> false;"
    "show markers one.cprof -> a; show markers two.cprof -> a, b",
    "a failed save spoils nothing": "new; start; mark a; save_async no/such.cprof -> error; show markers -> a",
    "read consumes": "new; start; mark a; flush -> true; read all.cprof; mark b; show markers -> b; stop;"
    "read all.cprof; show markers all.cprof -> a, b",
    "ring keeps the newest": "new rate=0 buffer=128K; start; flood; stop;"
    "show flood -> first=False last=True counted=True",
    "discard keeps the oldest": "new rate=0 buffer=128K policy=discard; start; flood; stop;"
    "show flood -> first=True last=False counted=True",
    "output outgrows the buffer": "new rate=0 buffer=128K output=out.cprof; start; flood; stop;"
    "show flood out.cprof -> first=True last=True counted=True",
    "destroying chunks": "new rate=0; start; mark a; flood; flush -> true; trim; stop;show first -> gone",
    "sessions are independent": "new; start; mark a; new categories=db; start; mark b category=db; mark c category=ui;"
    "pause; mark d category=db; stop; mark e; show markers -> b category=db; close; swap;"
    "show markers -> a, b category=db, c category=ui, d category=db, e",
    "TraceConfig": "config good.pb; start; mark a category=db; mark b category=ui; show markers -> a category=db;"
    "show rate -> 100",
    "TraceConfig's duration": "config brief.pb; start; callbacks 1 -> refused; state -> stopped",
    "malformed TraceConfig": "config truncated.pb -> error",
    "text and typed fields": "new; start; mark a text=hello n=3 x=1.5 ok=true s=word;"
    "show markers -> a text=hello n=3 ok=True s='word' x=1.5",
    "an oversized text": f"new; start; mark a text={'x' * 5000}; show markers -> a text_cut",
    "a stack": "new; start; mark a stack=true; mark b; show markers -> a stack, b",
    "marker types": "new; start; query sql=select rows=3; show markers -> query typed rows=3 sql='select'",
    "counters": "new; start; counter queue 1; counter queue 2.5; show counters -> queue=1, queue=2.5",
    "spans may overlap, and record errors": "new; start; begin a; begin b; end a; fail b;"
    "show markers -> a span, b span failed",
    "open spans are cut": "new; begin a; start; end a; begin b; stop; end b; show markers -> a span cut, b span cut",
    "a pause cuts a span": "new; start; begin a; pause; end a; resume; show markers -> a span cut",
    "an ended flow's id starts another": "new; start; mark a flow=new; mark b flow=new text=t; begin c end_flow=new;"
    "end c; begin d flow=new; end d; mark e end_flow=new text=t; mark f end_flow=new;"
    "show flows -> a b c ended, d e ended, f ended",
    "kinds of flow id": "new; start; mark a flow=global; mark b flow=scoped; mark c flow=object; mark d flow=global;"
    "mark e flow=scoped; mark f flow=object; show flows -> a d, b e, c f",
    "pages nest": "new; start; page outer; mark a; page inner; mark b; end_page; mark c; end_page; mark d;"
    "show markers -> a page=outer, b page=inner, c page=outer, d; show pages -> outer, inner",
    "samples belong to the page": "new; start; page one; spin; end_page; stop; show sampled_pages -> one",
    "clear_pages": "new; start; page old; mark a; end_page; clear_pages; flush -> true; page new; end_page;"
    "show pages -> new; show markers -> a",
}

CONFIGS = {
    "good": """
        buffers { size_kb: 4096 fill_policy: 2 } flush_timeout_ms: 4000 unknown_to_cprof: 1
        data_sources { config { name: "track_event"
                                track_event_config { disabled_categories: "*" enabled_categories: "d*" } } }
        data_sources { config { name: "linux.perf" perf_event_config { timebase { frequency: 100 } } } }""",
    "brief": "duration_ms: 20",
}


@pytest.fixture(scope="module")
def configs():
    command = ["protoc", f"-I{FOLDER}", "--encode=TraceConfig", "trace_config.proto"]
    encoded = {name: subprocess.check_output(command, input=text.encode()) for name, text in CONFIGS.items()}
    return encoded | {"truncated": encoded["good"][:-3]}


@pytest.fixture(scope="module", params=["python", "lua", "c"])
def driver(request, tmp_path_factory):
    if request.param == "c":
        return [compile_c(FOLDER / "driver.c", tmp_path_factory.mktemp("driver") / "driver", cprof=True)]
    return [PYTHON, FOLDER / "driver.py"] if request.param == "python" else ["lua5.4", FOLDER / "driver.lua"]


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_behaviour(driver, configs, behaviour, tmp_path):
    for name, encoded in configs.items():
        (tmp_path / f"{name}.pb").write_bytes(encoded)
    steps, views = [], []
    for number, line in enumerate(BEHAVIOURS[behaviour].split(";")):
        step, _, expected = line.strip().partition(" -> ")
        verb, *words = step.split()
        if verb == "new":
            step += " auto_markers=false"  # collections, imports and memory differ between the languages
        if verb != "show":
            steps.append((step, expected or "ok"))
            continue
        if len(words) == 1:
            words.append(f"{number}.cprof")
            steps.append((f"profile {words[1]}", "ok"))
        views.append((f"{words[1]}:{words[0]}", expected))

    script = "".join(f"{step}\n" for step, _ in steps)
    result = run(*driver, input=script, cwd=tmp_path, env={"LUA_CPATH_5_4": MODULE_PATH})
    assert list(zip([step for step, _ in steps], result.stdout.splitlines(), strict=True)) == steps
    assert not result.stderr
    if views:
        shown = run(PYTHON, FOLDER / "describe.py", *[view for view, _ in views], cwd=tmp_path)
        assert shown.stdout.splitlines() == [expected for _, expected in views]
