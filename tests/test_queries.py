"""Reports and queries, on profiles whose right answers are known exactly."""

import json
import os
import random

import pytest
import synthetic as s
from support import CPROF, run, write
from synthetic import MS, Recording, at, listed, one_thread, own_ms, report

MAIN = "main (app.py:30)"
ENCODE = f"{MAIN};handle (app.py:20);encode (app.py:14)"
COMPRESS = f"{MAIN};handle (app.py:21);zlib.compress!;deflate [libz.so.1]"
RECV = f"{MAIN};query (db.py:88);readinto (/usr/lib/python3.11/socket.py:706);socket.recv!;recv [libc.so.6]"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.cprof"


@pytest.fixture
def app(path):
    file, main = one_thread()
    main.run(COMPRESS, 400).run(ENCODE, 100, gil=s.HOLDS_GIL)
    main.run(f"{ENCODE};encode (app.py:14);encode (app.py:14)", 200, gil=s.HOLDS_GIL).wait(RECV, 300)
    worker = main.stream.thread("worker")
    worker.wait("work (app.py:40);time.sleep!", 450).wait("work (app.py:41)", 200, gil=s.WANTS_GIL).finish()
    for _ in range(2):
        main.stream.thread("pool").wait("park (app.py:50);lock.acquire!", 1000)
    for start, end in [(0, 12), (20, 32), (100, 940)]:
        main.page("GET /items", start, end, id=start + 1)
    return file.save(path)


def text(path, *options):
    return run(CPROF, "report", path, *options).stdout


def times(rows, *columns):
    return [(row["name"], *(row[column] / MS for column in columns)) for row in rows]


def test_the_default_report(app):
    assert text(app).splitlines() == [
        "cprof: app.py  1.0 s elapsed, 700 ms CPU, 1000 Hz, nothing lost",
        "",
        "   CPU  self  total  function            your line",
        "400 ms   57%    57%  zlib.compress       app.py:21",
        "300 ms   43%    43%  encode (recursive)  app.py:14",
        "Hot path: main > handle > zlib.compress",
        "",
        "Waiting  in                   your line",
        " 450 ms  time.sleep           app.py:40",
        " 300 ms  socket.recv          db.py:88 via readinto",
        " 200 ms  GIL, held by encode",
        "",
        "Slowest page: GET /items 840 ms (p50 12 ms, p99 840 ms, 3 times)",
        "Hidden: 2 parked threads (--idle)",
    ]
    run(CPROF, "convert", app, app.with_suffix(".txt"))
    assert app.with_suffix(".txt").read_text() == text(app)


def test_native_time_is_charged_to_the_entry_into_a_library(path):
    file, main = one_thread()
    main.run(f"{MAIN};matmul [_umath.cpython.so];dgemm [libblas.so]", 30)
    main.run("main [/home/a.out];work [/home/a.out];qsort [libc.so.6];msort [libc.so.6]", 20)
    main.run("main [/home/a.out];work [/home/a.out]", 10).run(f"{MAIN};+0x10 [libc.so.6]", 5)
    assert [(row["name"], row["your_line"]) for row in report(file.save(path))["top"]] == [
        ("matmul [_umath]", "app.py:30"),
        ("qsort [libc]", "work"),
        ("work", None),
        ("main", "app.py:30"),
    ]


def test_with_none_of_the_users_code_the_innermost_named_function_is_charged(path):
    file, main = one_thread()
    compiler = "main [cc1];compile [cc1]"
    main.run(f"{compiler};+0x10 [cc1];allocate [cc1];+0x20 [cc1]", 40)
    main.run(f"{compiler};qsort [libc.so.6];msort [libc.so.6]", 30).run("main [cc1];+0x30 [cc1];+0x40 [cc1]", 20)
    main.run(f"{compiler};+0x50 [libc.so.6]", 10).run("main [/home/a.out];time [linux-vdso.so.1]", 5)
    names = [row["name"] for row in report(file.save(path))["top"]]
    assert names == ["allocate", "qsort [libc]", "cc1+0x30", "compile", "time [vdso]"]


def test_a_wait_inside_cprof_is_not_the_callers(path):
    file, main = one_thread()
    main.wait("main [/home/a.out];cprof_session_stop [libcprof.so.0];poll [libc.so.6]", 30)
    main.wait("main [/home/a.out];poll [libc.so.6]", 20)
    assert times(report(file.save(path))["waiting"], "time") == [("[cprof]", 30), ("poll [libc]", 20)]


def test_idle_pools_come_last_and_nameless_helpers_count_for_their_library(path):
    file, main = one_thread()
    main.run(f"{COMPRESS};+0x10 [libz.so.1];+0x20 [libz.so.1]", 50).run(f"{COMPRESS};+0x30 [libc.so.6]", 5).wait(
        RECV, 20
    )
    main.stream.thread("blas").run("spin [libblas.so]", 10).wait("server [libblas.so]", 65)
    waiting = times(report(file.save(path))["waiting"], "time")
    assert waiting == [("socket.recv", 20), ("[background, outside your code]", 65)]
    assert own_ms(path, "-wcpu") == {"deflate": 50, "libc.so.6+0x30": 5, "spin": 10}


def test_the_report_says_how_to_see_an_embedded_lua(path):
    for inner, hinted in ("luaV_execute [liblua5.4.so]", True), ("update (game.lua:3)", False):
        file, main = one_thread()
        main.run(f"main [/a];lua_pcallk [liblua5.4.so];{inner}", 5)
        assert ("cprof_lua_attach" in text(file.save(path))) == hinted


def test_a_loss_comes_first(path):
    file, main = one_thread()
    main.run(ENCODE, 50)
    file.add(s.LOSS, 1, 12)
    for options in [], ["--tree"], ["--by=thread"]:
        first, second, *_ = text(file.save(path), *options).splitlines()
        assert "nothing lost" not in first and second.startswith("Problem: 12 older samples overwritten")


def test_tasks_are_not_wall_time_and_a_blocked_loop_is_named(path):
    file, main = one_thread()
    main.wait(f"{MAIN};[idle event loop]", 900).wait(f"{MAIN};slow (app.py:9);time.sleep!", 100)
    main.mark("blocked event loop", 900, 1000, stack=f"{MAIN};slow (app.py:9);time.sleep!")
    tasks = main.stream.thread("client", flags=s.TASKS)
    awaiting = (
        "client (app.py:5);read (/lib/python3.11/asyncio/streams.py:1);_wait (/lib/python3.11/asyncio/streams.py:2)"
    )
    tasks.samples(awaiting, 2, 5_000_000, 0, s.WAITING, step=500)
    found = report(file.save(path))
    assert (found["stats"]["wall"], found["stats"]["duration"]) == (1000 * MS, 1000 * MS)
    assert times(found["waiting"], "time") == [("time.sleep", 100)]
    assert times(found["awaiting"], "time") == [("read (asyncio/streams.py)", 10_000_000)]
    assert times(found["blocked_event_loop"], "longest") == [("time.sleep, from slow", 100)]
    assert own_ms(path, "--to=0.6")["_wait"] == 5_000_000
    for options in [], ["--by=thread"], ["--tree"]:
        assert "summed over tasks" in text(path, *options)
    assert "Slowest" not in text(path)


def test_no_control_character_reaches_the_terminal(path):
    evil = "\x1b]0:x\x07\x9b2J\u202e\r\n%s%n"
    file = Recording(title=evil)
    main = file.process(name=evil).thread(evil, main=True)
    main.run(f"{MAIN};{evil}\udcff ({evil}:1)", 30).wait(f"{evil}!", 30).mark(evil, 1, 2, flow=1, text=evil)
    main.page(evil, 1, 2, id=1).mark("blocked event loop", 3, 4, stack=f"{evil}!")
    file.add(s.PROBLEM, 0, 0, evil)
    file.add(s.PROBLEM, 0, 1, evil + "!")
    file.save(path)
    commands = [
        ["report", path, f"--by={by}"] for by in ["function", "line", "file", "thread", "process", "marker", "page"]
    ]
    commands += [
        ["report", path, option] for option in ["-n9", "--tree", "--spans", "--flows", "--list=markers", "--source=*"]
    ]
    commands += [["report", path, "--json"], ["diff", path, path], ["report", path, "--within=missing"]]
    for command in commands:
        result = run(CPROF, *command, status=None)
        output = result.stdout + result.stderr
        assert "%s%n" in output and all(line.isprintable() for line in output.split("\n")), command
    assert report(path)["title"] == evil


def test_top_by_each_key_and_weight(app):
    assert own_ms(app) == {"time.sleep": 450, "deflate": 400, "encode": 300, "recv": 300, "work": 200}
    assert own_ms(app, "--weight=cpu", "--hide-native") == {"zlib.compress": 400, "encode": 300}
    assert own_ms(app, "--weight=gil") == {"encode": 300}
    assert own_ms(app, "--weight=wait") == {"time.sleep": 450, "recv": 300, "work": 200}
    assert own_ms(app, "--by=thread") == {"MainThread": 1000, "worker": 650}
    assert own_ms(app, "--by=process", "--idle") == {"python": 3650}
    assert own_ms(app, "--by=file", "--weight=cpu") == {"libz.so.1": 400, "app.py": 300}
    lines = [(row["line"], row["self"] / MS, row["total"] / MS) for row in report(app, "--by=line", "-wcpu")["top"]]
    assert lines == [(21, 400, 400), (14, 300, 300), (30, 0, 700), (20, 0, 300)]
    assert times(report(app, "--sort=total", "-n2")["top"], "total") == [("main", 1000), ("handle", 700)]


def test_traced_calls_join_the_sampled_functions(path):
    file, main = one_thread()
    main.run(ENCODE, 30).run(COMPRESS, 20)
    traced = "main (app.py:0);handle (app.py:0)"
    main.calls(10, {traced: 2, f"{traced};encode (app.py:0)": 7, f"{traced};~wrapper (cprof.py:0)": 50})
    main.calls(40, {f"{traced};encode (app.py:0)": 3, f"{traced};zlib.compress!": 4, f"{traced};len!": 99})

    def counts(*options):
        return [(row["name"], row["calls"]) for row in report(path, *options)["top"] if row["calls"]]

    file.save(path)
    assert counts("--sort=calls") == [("len", 99), ("encode", 10), ("zlib.compress", 4), ("handle", 2)]
    assert counts("--sort=calls", "--to=20ms", "--all-frames") == [("wrapper", 50), ("encode", 7), ("handle", 2)]
    assert counts() == [("encode", 10), ("zlib.compress", 4)]


def test_a_thread_with_traced_calls_is_not_parked(path):
    file, main = one_thread()
    main.run(ENCODE, 1000)
    main.stream.thread("pool").wait("park (app.py:50);lock.acquire!", 1000).calls(999, {"job (app.py:0)": 3})
    assert report(file.save(path), "--sort=calls")["top"][0]["calls"] == 3


def test_a_bare_diff_says_what_it_needs(tmp_path):
    assert "cprof run twice" in run(CPROF, "diff", cwd=tmp_path, status=1).stderr


def test_the_tree_and_its_neighbours(app):
    tree = report(app, "--tree", "-wcpu")["tree"]
    assert [(row["name"], row["depth"], row["parent"], row["total"] / MS) for row in tree] == [
        ("main", 0, None, 700),
        ("handle", 1, 0, 700),
        ("zlib.compress", 2, 1, 400),
        ("deflate", 3, 2, 400),
        ("encode", 2, 1, 300),
    ]
    assert len(report(app, "--tree", "-wcpu", "--keep-recursion")["tree"]) == 7
    assert len(report(app, "--tree", "-wcpu", "--depth=2")["tree"]) == 2
    assert len(report(app, "--tree", "-wcpu", "--min-percent=50")["tree"]) == 4
    assert [(row["name"], row["line"], row["total"]) for row in report(app, "--callers=compress")["callers"]] == [
        ("handle", 21, 400 * MS)
    ]
    assert times(report(app, "--callers=encode")["callers"], "total") == [("handle", 300)]
    assert times(report(app, "--callees=handle")["callees"], "total") == [("zlib.compress", 400), ("encode", 300)]
    assert times(report(app, "--callees=work")["callees"], "total") == [("time.sleep", 450), ("[self]", 200)]


def test_deep_mutual_recursion_never_exceeds_the_whole(path):
    file, main = one_thread()
    main.run(";".join(["f (a.py:1)", "g (a.py:2)"] * 5000), 10)
    assert [row["total_share"] for row in report(file.save(path), "--by=function")["top"]] == [1, 1]
    assert "Hot path: f > g\n" in text(path)
    assert max(map(len, text(path, "--tree").splitlines())) < 130


def test_annotated_source(path, tmp_path):
    source = write(tmp_path / "app.py", "def f():\n    a = 1\n    b = g()\n" + "#\n" * 9 + "def g(): pass\n")
    for unix_start, third in (s.UNIX_START, "    b = g()"), (10**18, None):  # the second is before the file changed
        file, main = one_thread(unix_start=unix_start)
        main.run(f"f ({source}:3);len!", 5).run(f"f ({source}:3);g ({source}:13)", 15)
        rows = {row["line"]: row for row in report(file.save(path), "--source=f")["source"]}
        assert (rows[3]["self"], rows[3]["total"], rows[3]["source"]) == (5 * MS, 20 * MS, third)
        assert list(rows) == ([1, 2, 3, 4, 5] if third else [3])
    assert [row["line"] for row in report(path, "--source=app.py")["source"]] == [3, 13]
    source.unlink()
    os.mkfifo(source)
    assert "missing, or changed" in text(path, "--source=f")


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_source_lines_are_counted_as_interpreters_count_them(path, tmp_path, newline):
    (tmp_path / "app.py").write_bytes(newline.join([b"def f():", b"", b"    g()", b""]))
    file, main = one_thread()
    main.run(f"f ({tmp_path}/app.py:3)", 5)
    assert [row["source"] for row in report(file.save(path), "--source=f")["source"]] == ["def f():", "", "    g()"]


def test_a_time_range_splits_waits(app):
    assert own_ms(app, "--from=650ms", "--to=0.8", "--thread=main") == {"encode": 50, "recv": 100}
    assert report(app, "--from=650ms", "--to=0.8")["stats"]["duration"] == 150 * MS
    assert own_ms(app, "--thread=101") == own_ms(app, "--thread=WORK") == {"time.sleep": 450, "work": 200}


@pytest.fixture
def requests(path):
    """Twenty requests of 10 ms in a page and a span, of which the eighth also waits for 100 ms."""
    file, main = one_thread()
    for i in range(20):
        start = main.now
        main.run(ENCODE, 10, page=i + 1)
        if i == 7:
            main.wait(RECV, 100, page=i + 1)
        main.page("GET /items", start + 0.5, main.now + 0.5, id=i + 1, fields={"user": i % 2})
        fields = {"n": i, "kind": "ab"[i % 2], "even": i % 2 == 0}
        main.mark("handle", start + 0.5, main.now + 0.5, fields=fields, error="E" if i == 3 else None)
        main.wait("accept!", 5)
    main.stream.thread("other").run(COMPRESS, 400)
    return file.save(path)


@pytest.mark.parametrize("scope", ["--within=handle", "--within=h*e", "--page=GET /items"])
def test_only_the_samples_inside_spans_or_pages(requests, scope):
    assert own_ms(requests, scope) == {"encode": 200, "recv": 100}
    assert own_ms(requests, scope, "--slowest=1") == {"encode": 10, "recv": 100}
    assert own_ms(requests, scope, "--longer-than=10ms") == {"encode": 10, "recv": 100}
    assert own_ms(requests, scope, "--longer-than=1s") == {}
    compared = report(requests, scope, "--vs-typical")["vs_typical"]
    assert times(compared, "slow", "typical", "change") == [("recv", 100, 0, 100), ("encode", 10, 10, 0)]


def test_where_picks_by_fields(requests):
    assert own_ms(requests, "--page=GET*", "--where=user=0") == {"encode": 100}
    assert own_ms(requests, "--within=handle", "--where=even=true") == {"encode": 100}
    assert own_ms(requests, "--within=handle", "--where=kind=b", "--where=n=7") == {"encode": 10, "recv": 100}
    assert own_ms(requests, "--within=handle", "--where=error=*") == {"encode": 10}
    assert own_ms(requests, "--within=handle", "--where=n=777") == {}
    misspelt = run(CPROF, "report", requests, "--within=handle", "--where=knid=b", status=2).stderr
    assert "no field matches 'knid=b'" in misspelt and "kind" in misspelt


def test_a_span_takes_its_part_of_a_long_wait_and_only_its_own_task(path):
    file, main = one_thread()
    main.wait(RECV, 1000).mark("part", 100.5, 300.5).mark("part", 200.5, 400.5).mark("part", 600.5, 650.5)
    main.run(ENCODE, 10, page=1).run(COMPRESS, 10, page=2).run(ENCODE, 10, page=1)
    main.page("one", 1000, 1030, id=1).page("two", 1000, 1030, id=2).mark("task", 1000.5, 1030, page=1)
    assert own_ms(file.save(path), "--within=part") == {"recv": 350}
    assert own_ms(path, "--within=task") == {"encode": 20}


def test_time_by_span_and_page(path):
    file, main = one_thread()
    main.run(ENCODE, 20, page=1).run(ENCODE, 30, page=2).wait(RECV, 50)
    main.mark("outer", 0, 80).mark("inner", 10, 30).mark("outer", 15, 20)
    main.page("cell", 0, 50, id=1).page("step", 20, 50, id=2, page=1)
    spans = times(report(file.save(path), "--by=marker")["top"], "self", "total")
    assert spans == [("outer", 65, 80), ("[no span]", 20, 20), ("inner", 15, 20)]
    assert own_ms(path, "--by=marker", "-wcpu") == {"outer": 35, "inner": 15}
    pages = times(report(path, "--by=page")["top"], "self", "total")
    assert pages == [("[no page]", 50, 50), ("step", 30, 30), ("cell", 20, 50)]
    assert own_ms(path, "--page=cell") == {"encode": 50}


def test_span_statistics(path):
    file, main = one_thread()
    for ms in random.Random(1).sample(range(1, 201), 200):
        main.mark("query", 0, ms, error="E" if ms < 4 else None).mark("instant", ms)
    (row,) = report(file.save(path), "--spans")["span_stats"]
    assert times([row], "total", "p50", "p99", "max") == [("query", 20100, 100, 198, 200)]
    assert (row["count"], row["errors"]) == (200, 3)


def sampled(path, seed, folder="old", **shares):
    """2,000 samples' worth of functions that have these shares, as a sampler would see them."""
    file, main = one_thread()
    names = random.Random(seed).choices(list(shares), list(shares.values()), k=round(2000 * sum(shares.values())))
    for name in shares:
        main.run(f"{name} (/{folder}/app.py:1)", names.count(name))
    return file.save(path)


def diff(*arguments):
    return json.loads(run(CPROF, "diff", *arguments, "--json").stdout)["diff"]


def test_diff_tells_a_change_from_noise(tmp_path):
    shares = {name: 0.1 for name in "abcdefghij"}
    old = sampled(tmp_path / "profile.prev.cprof", 0, **shares)
    for seed in range(1, 6):
        rows = diff(old, sampled(tmp_path / "same.cprof", seed, **shares))
        assert any(row["change"] for row in rows) and not any(row["significant"] for row in rows)
    new = sampled(tmp_path / "profile.cprof", 9, folder="new", **shares | {"c": 0.2, "k": 0.05})
    assert [row["name"] for row in diff(old, new) if row["significant"]] == ["[total]", "c", "k"]
    assert diff(old, new)[0]["change_share"] == pytest.approx(0.15)
    assert "grew from 2.0 s to 2.3 s" in run(CPROF, "diff", "--fail-above=10", cwd=tmp_path, status=1).stderr
    run(CPROF, "diff", old, new, "--fail-above=20%")
    run(CPROF, "diff", new, old, "--fail-above=0")
    run(CPROF, "diff", old, Recording().save(tmp_path / "empty.cprof"), "--fail-above=10", status=1)


@pytest.mark.parametrize(
    "host, later, options, shift",
    [
        ("here", 3 * MS, [], 0),
        ("here", 0, ["--offsets=0,-2.5ms"], -2.5 * MS),
        ("there", 3 * MS, [], 3 * MS),
        ("here", 86400_000 * MS, [], 86400_000 * MS),
        ("here", -86400_000 * MS, [], -86400_000 * MS),
    ],
)
def test_merge_lines_up_clocks(tmp_path, host, later, options, shift):
    first, main = one_thread()
    main.run(ENCODE, 10).mark("send", 1, flow=5)
    second = Recording(unix_start=s.UNIX_START + later)
    second.process(host=host).thread(main=True).run(COMPRESS, 20).mark("receive", 9, flow=5)
    merged = tmp_path / "merged.cprof"
    run(CPROF, "merge", first.save(tmp_path / "1.cprof"), second.save(tmp_path / "2.cprof"), "-o", merged, *options)
    assert own_ms(merged) == {"encode": 10, "deflate": 20}
    assert len(listed(merged, "processes")) == 2 and len(listed(merged, "flows")) == 1
    starts = {marker["name"]: marker["start"] for marker in listed(merged, "markers")}
    assert starts["receive"] - starts["send"] == at(9) + shift - at(1)
    stats = report(merged)["stats"]
    assert stats["unix_start"] + starts["send"] - stats["start"] == s.UNIX_START + MS


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--by=colour", "by must be one of function|line"),
        ("--weight=heavy", "weight must be one of wall|cpu"),
        ("-n-1", "n must be a whole number"),
        ("--from=soon", "from must be a time"),
        ("--from=2 --to=1", "from must be before to"),
        ("--from=2", "past the end of the profile, which lasts 1.0 s"),
        ("--thread=nobody", "no thread matches 'nobody'; the profile has MainThread, worker, pool"),
        ("--process=1", "no process has the pid '1'"),
        ("--page=POST", "no page matches 'POST'; the profile has GET /items"),
        ("--within=x", "no span matches 'x'; the profile has none"),
        ("--slowest=1", "need within or page"),
        ("--vs-typical", "needs within or page"),
        ("--page=GET* --where=x", "where must be FIELD=VALUE"),
        ("--callers=nothing", "no function in the profile is named 'nothing'"),
        ("--tree --spans", "either tree or spans"),
        ("--tree --by=line", "'by' does not apply"),
        ("--colour", "unknown option --colour"),
    ],
)
def test_a_wrong_option_gets_one_line(app, options, cause):
    result = run(CPROF, "report", app, *options.split(), status=2)
    assert cause in result.stderr and result.stderr.count("\n") == 1
