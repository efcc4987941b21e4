"""Each format, read by its real consumer."""

import copy
import gzip
import json
import pstats
import random
import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from export_support import (
    CPU,
    FLOW,
    GIL,
    MODULES,
    ODD,
    OWN_WALL,
    WALL,
    chromium,
    convert,
    firefox_profiler,
    odd_profile,
    perfetto,
    rich_profile,
)
from firefox_checker import check_firefox
from support import CPROF, PYTHON, run, stacks, write
from synthetic import MARKER_TYPE, MS, START, TASKS, WAITING, Recording, encode, one_thread

SUFFIXES = ".cprof .html .svg .speedscope.json .trace.json .json .json.gz .pftrace .pprof .pb.gz .pstats .folded .txt"
SVG = "{http://www.w3.org/2000/svg}"
LINKS = "select a.name x, b.name y from flow join slice a on a.id = slice_out join slice b on b.id = slice_in"
EXPECTED_LINKS = {
    ("outer", "enqueue"),
    ("enqueue", "receive"),
    ("receive", "finish"),
    ("again", "relay"),
    ("relay", "note"),
    ("task a", "task b"),
}


@pytest.fixture
def rich(tmp_path):
    return rich_profile(tmp_path / "rich.cprof")


@pytest.fixture
def odd(tmp_path):
    return odd_profile(tmp_path / "odd.cprof")


def load(path):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(path.read_bytes(), parse_constant=refuse)


def firefox(profile, *options):
    data = load(convert(profile, ".json", *options))
    check_firefox(data)
    return data


def payloads(data):
    strings = data["shared"]["stringArray"]
    return {
        strings[name]: payload
        for thread in data["threads"]
        for name, payload in zip(thread["markers"]["name"], thread["markers"]["data"], strict=True)
    }


def pprof(profile, *options):
    result = run("go", "tool", "pprof", *options, profile)
    assert not result.stderr
    return result.stdout


# ---- The command


def test_suffixes_are_known_in_any_case(rich):
    for suffix in SUFFIXES.split():
        assert convert(rich, ".a" + suffix).read_bytes() == convert(rich, ".b" + suffix.upper()).read_bytes()
    assert gzip.decompress(rich.with_suffix(".a.json.gz").read_bytes()) == rich.with_suffix(".a.json").read_bytes()


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["out.xyz"], 2, "unknown format for out.xyz: the suffix must be one of " + SUFFIXES),
        ([], 2, "convert takes a profile and an output file"),
        (["out.svg", "--weight", "heavy"], 2, "heavy"),
        (["out.svg", "--from", "soon"], 2, "soon"),
        (["missing/out.svg"], 1, "No such file or directory"),
    ],
)
def test_a_failure_is_one_line_and_keeps_the_old_file(rich, words, status, cause):
    old = write(rich.with_name("out.svg"), "old")
    error = run(CPROF, "convert", rich, *words, status=status, cwd=rich.parent).stderr
    assert cause in error and error.count("\n") == 1
    assert old.read_text() == "old"
    assert sorted(rich.parent.iterdir()) == [old, rich]


def test_a_full_disk_is_reported(rich):
    full = rich.with_name("full.json.gz")
    full.symlink_to("/dev/full")
    assert "No space left" in run(CPROF, "convert", rich, full, status=1).stderr


def test_convert_repeats_problems_harmlessly(odd):
    error = run(CPROF, "convert", odd, odd.with_suffix(".folded")).stderr
    assert "</script>" in error and "\x1b" not in error


def test_a_profile_with_no_samples(tmp_path):
    file, thread = one_thread()
    thread.mark("alone", 5)
    profile = file.save(tmp_path / "empty.cprof")
    for suffix in SUFFIXES.replace(".cprof", "").replace(".pstats", "").split():
        convert(profile, suffix)
    assert list(payloads(firefox(profile))) == ["alone"]
    assert "no samples" in run(CPROF, "convert", profile, tmp_path / "empty.pstats", status=1).stderr


def test_filtered_out_text_is_not_in_the_file(rich):
    for suffix in [".json", ".trace.json", ".speedscope.json", ".pftrace", ".svg", ".folded"]:
        content = convert(rich, suffix, "--process", "200").read_bytes()
        assert b"work" in content and b"select 1" not in content and b"deflate" not in content


def test_the_host_locale_changes_nothing(rich, tmp_path):
    run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE")
    program = """
        import locale, sys, cprof
        locale.setlocale(locale.LC_ALL, "de_DE")
        assert locale.localeconv()["decimal_point"] == ","
        for suffix in sys.argv[2:]:
            cprof.load(sys.argv[1]).save("german" + suffix)
    """
    suffixes = [".json", ".trace.json", ".svg", ".html"]
    run(PYTHON, write(tmp_path / "save.py", program), rich, *suffixes, env={"LOCPATH": tmp_path}, cwd=tmp_path)
    for suffix in suffixes:
        assert (tmp_path / f"german{suffix}").read_bytes() == convert(rich, suffix).read_bytes()


# ---- Totals


def totals_in_ms(profile, weight):
    options = "--weight", weight
    sampled = [one for one in load(convert(profile, ".speedscope.json", *options))["profiles"] if "weights" in one]
    events = load(convert(profile, ".trace.json", *options))["traceEvents"]
    roots = {"main", "run", "work", "acquire"}
    top = pprof(convert(profile, ".pprof", *options), "-top", "-unit=ms")
    return {
        "folded": stacks(profile, *options).total * 1000,
        "firefox": sum(sum(thread["samples"]["weight"]) for thread in firefox(profile, *options)["threads"]),
        "perfetto": perfetto(convert(profile, ".pftrace", *options), "select count(*) from perf_sample")[0][0][0],
        "chrome": sum(event["dur"] for event in events if event["name"] in roots) / 1000,
        "speedscope": sum(sum(one["weights"]) for one in sampled) / MS,
        "pprof": float(re.search(r"of ([\d.]+)ms total", top)[1]),
        "pstats": pstats.Stats(str(convert(profile, ".pstats", *options))).total_tt * 1000,
        "svg": float(re.search(rf"([\d.]+) ms of {weight} time", convert(profile, ".svg", *options).read_text())[1]),
    }


@pytest.mark.parametrize(("weight", "expected"), [("wall", WALL), ("cpu", CPU), ("gil", GIL)])
def test_all_formats_have_the_same_total(rich, weight, expected):
    totals = totals_in_ms(rich, weight)
    assert totals == pytest.approx(dict.fromkeys(totals, expected))


def test_time_summed_over_tasks_stays_on_the_timeline(tmp_path):
    file, thread = one_thread()
    thread.run("main (app.py:1)", 100)
    thread.stream.thread("fetch", flags=TASKS).samples("fetch (app.py:9)", 10, 10_000, 0, WAITING, step=10)
    profile = file.save(tmp_path / "tasks.cprof")
    assert sum(firefox(profile)["threads"][1]["samples"]["weight"]) == 100_000
    query = "select name, count(*), max(ts) from perf_sample join thread using (utid) group by utid order by tid"
    assert perfetto(convert(profile, ".pftrace"), query)[0][1] == (
        "fetch (1/1000 of the tasks' summed time)",
        100,
        START + 100 * MS,
    )


def test_a_wait_of_a_year_makes_files_of_bounded_size(tmp_path):
    file, thread = one_thread()
    thread.wait("poll [libc.so.6]", 32_000_000_000)
    profile = file.save(tmp_path / "year.cprof")
    assert sum(load(convert(profile, ".json"))["threads"][0]["samples"]["weight"]) == 32_000_000_000
    trace = convert(profile, ".pftrace")
    content = trace.read_bytes()
    trace.unlink()
    assert len(content) < 150_000_000 and b"Thinned: each sample stands for 8000 ms" in content[:200]


# ---- Folded stacks and SVG


def test_folded_lines(rich):
    assert convert(rich, ".folded").read_text().splitlines() == [
        "acquire [native] 20000",
        "main (/app/app.py:1);fib (/app/app.py:1);fib (/app/app.py:1);fib (/app/app.py:1) 40000",
        "main (/app/app.py:1);handle (/app/app.py:1) 30000",
        "main (/app/app.py:1);handle (/app/app.py:1);zlib.compress [native];deflate [libz.so.1] 60000",
        "main (/app/app.py:1);poll [libc.so.6] 300000",
        "run (/app/game.lua:1);step (/app/game.lua:1) 70000",
        "work (/app/child.py:1) 100000",
    ]
    assert convert(rich, ".folded", "--lines", "--by-thread", "--process", "200").read_text().splitlines() == [
        "[process 200 child];[thread MainThread];work (/app/child.py:5) 60000",
        "[process 200 child];[thread MainThread];work (/app/child.py:6) 40000",
    ]
    assert stacks(rich, "--idle").under("idle").total == 0.43
    assert stacks(rich, "--all-frames").under("_PyEval_EvalFrameDefault").total == 0.06


def test_folded_names_cannot_break_a_line(odd):
    (line,) = convert(odd, ".folded", "--by-thread").read_text().splitlines()
    assert line.count(";") == 2 and line.endswith(" 10000") and "\x1b" not in line and "é🙂" in line


def test_svg_boxes_are_in_proportion_and_inside_their_callers(rich):
    boxes = {}
    for group in ElementTree.parse(convert(rich, ".svg")).iter(SVG + "g"):
        title, box = group[0].text, group[1].attrib
        boxes[title.split()[0]] = float(box["x"]), float(box["width"]), float(box["y"])
    for name, ms in [("main", 430), ("poll", 300), ("deflate", 60), ("step", 70)]:
        assert boxes[name][1] == pytest.approx(1180 * ms / WALL, abs=1)
    for caller, callee in [("main", "poll"), ("handle", "zlib.compress"), ("run", "step")]:
        (left, width, top), (x, size, y) = boxes[caller], boxes[callee]
        assert left <= x and x + size <= left + width + 0.02 and y == top + 18


def test_svg_text_stays_text(odd):
    picture = ElementTree.parse(convert(odd, ".svg", "--by-thread"))
    assert {part.tag.removeprefix(SVG) for part in picture.iter()} == {"svg", "g", "rect", "text", "title"}
    assert sum("</script><img" in title.text for title in picture.iter(SVG + "title")) == 3


def test_deep_recursion_in_every_format(tmp_path):
    file, thread = one_thread()
    thread.run(";".join(["down (app.py:1)"] * 4000), 5)
    profile = file.save(tmp_path / "deep.cprof")
    for suffix in SUFFIXES.split()[1:]:
        convert(profile, suffix)
    assert pstats.Stats(str(profile.with_suffix(".pstats"))).stats["app.py", 1, "down"][2:4] == (0.005, 0.005)


# ---- Firefox


def test_firefox_profiler_reads_samples_flows_and_counters(rich):
    with firefox_profiler(convert(rich, ".json.gz")) as ask:
        own = Counter()
        for thread in ["t-0", "t-1", "t-2"]:
            ask("thread", "select", thread)
            for row in json.loads(ask("thread", "samples", "--json"))["topFunctionsBySelf"]:
                own[row["name"].split("!")[-1]] += row["selfSamples"]
        assert +own == OWN_WALL
        assert re.search(r"worker \[tid 101\] - 40\.000ms", ask("profile", "info"))
        found = json.loads(ask("profile", "markers", "--search", f"{FLOW:016x}", "--json"))["markers"]
        assert {marker["name"] for marker in found} == {"outer", "enqueue", "receive", "finish", "again", "relay"}
        (query,) = json.loads(ask("profile", "markers", "--search", "select 1", "--json"))["markers"]
        assert (query["label"], query["markerType"], query["duration"]) == ("select 1 (", "query", 10)
        graph = json.loads(ask("counter", "info", "c-0", "--json"))["graph"]
        assert (max(graph), graph[-1]) == (7.5, 2)


def test_firefox_marker_types_and_pages(rich):
    data = firefox(rich)
    markers, schemas = payloads(data), {schema["name"]: schema for schema in data["meta"]["markerSchema"]}
    for name, kind, key, flow_format in [
        ("again", "FlowMarker", "flow", "flow-id"),
        ("outer", "FlowStackMarker", "flow", "flow-id"),
        ("receive", "FlowTextMarker", "flow", "flow-id"),
        ("task b", "TerminatingFlowMarker", "terminatingFlow", "terminating-flow-id"),
        ("finish", "TerminatingFlowStackMarker", "flow", "terminating-flow-id"),
        ("note", "TerminatingFlowTextMarker", "terminatingFlow", "terminating-flow-id"),
    ]:
        assert markers[name]["type"] == kind and key in markers[name]
        assert schemas[kind].get("isStackBased", False) == ("Stack" in kind)
        assert {field["key"]: field["format"] for field in schemas[kind]["fields"]}[key] == flow_format
    assert markers["task a"]["type"] == "FlowMarker"
    assert (markers["outer"]["field:type"], markers["outer"]["ok"]) == ("t", "true")
    assert markers["enqueue"]["size"] == str(2**62)
    assert markers["task b"]["spanError"] == "Timeout" and "cause" in markers["inner"]

    (page,) = data["pages"]
    assert page["url"] == "GET /items"
    assert [markers["enqueue"]["innerWindowID"]] == data["threads"][0]["usedInnerWindowIDs"] == [page["innerWindowID"]]
    shared, samples = data["shared"], data["threads"][0]["samples"]
    page_of = [shared["frameTable"]["innerWindowID"][frame] for frame in shared["stackTable"]["frame"]]
    rows = zip(samples["stack"], samples["weight"], strict=True)
    assert sum(weight for stack, weight in rows if weight and page_of[stack]) == 30


def test_firefox_spreads_a_long_wait_over_its_time(rich):
    samples = firefox(rich)["threads"][0]["samples"]
    rows = zip(samples["time"], samples["weight"], strict=True)
    assert sum(weight for time, weight in rows if 150 < time <= 250) == 100


def test_firefox_schemas_survive_any_keys_and_names(tmp_path):
    file, thread = one_thread()
    thread.run("main (app.py:1)", 5)
    thread.stream.add(MARKER_TYPE, 1, "Network", "", encode())
    thread.mark("special", 1, 2, type=1)
    for i, value in enumerate([1, "one", 1.5, float("inf"), -(2**63)]):
        thread.mark(f"mixed {i}", 1, fields={"value": value, "cause": i})
    for i in range(1000):
        thread.mark("keyed", 2, fields={f"key{i}": i})
    thread.mark(ODD, 3, text=ODD, fields={ODD: ODD})
    profile = file.save(tmp_path / "keys.cprof")
    assert payloads(firefox(profile))[ODD][ODD] == ODD
    with firefox_profiler(profile.with_suffix(".json")) as ask:
        assert "1007 markers" in ask("thread", "markers", "--list").replace(",", "")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data["threads"][0]["samples"]["stack"].__setitem__(1, 9999),
        lambda data: data["threads"][0]["samples"]["time"].reverse(),
        lambda data: data["threads"][0]["markers"]["data"][0].update(size="three"),
        lambda data: data["threads"][1].update(tid=100),
        lambda data: data["shared"]["funcTable"]["resource"].__setitem__(0, None),
        lambda data: data["pages"].clear(),
        lambda data: [schema.update(isStackBased=True) for schema in data["meta"]["markerSchema"]],
    ],
)
def test_the_checker_notices_damage(rich, damage):
    data = copy.deepcopy(firefox(rich))
    damage(data)
    with pytest.raises((AssertionError, TypeError)):
        check_firefox(data)


# ---- Perfetto and Chrome


@pytest.mark.parametrize(("suffix", "prefix"), [(".pftrace", "debug"), (".trace.json", "args")])
def test_trace_processor_reads_markers_flows_and_counters(rich, suffix, prefix):
    slices, links, arguments, counter, cpu, processes = perfetto(
        convert(rich, suffix),
        f"select name, (ts - {START}) / {MS}, dur / {MS}, depth from slice",
        LINKS,
        "select name, key, display_value from slice join args using (arg_set_id)",
        "select value from counter join counter_track t on t.id = track_id where name glob 'queue length*' order by ts",
        "select max(value) from counter join counter_track t on t.id = track_id where name glob 'CPU*' group by t.id",
        "select pid, name from process where pid",
    )
    assert {("outer", 0, 90, 0), ("inner", 0, 60, 1), ("GET /items", 60, 30, 1), ("enqueue", 70, 0, 2)} <= set(slices)
    assert {("task a", 300, 40, 0), ("task b", 320, 40, 0)} <= set(slices)
    assert sorted(links) == sorted(EXPECTED_LINKS)
    assert {
        ("outer", f"{prefix}.ratio", "0.5"),
        ("outer", f"{prefix}.ok", "true"),
        ("enqueue", f"{prefix}.size", str(2**62)),
        ("enqueue", f"{prefix}.page", "GET /items"),
        ("receive", f"{prefix}.text", "job 7"),
        ("task b", f"{prefix}.error", "Timeout"),
    } <= set(arguments)
    assert counter == [(5,), (7.5,), (2,)]
    assert sum(value for (value,) in cpu) == (CPU * MS if suffix == ".pftrace" else CPU)
    assert sorted(processes) == [(100, "python"), (200, "child")]


@pytest.mark.parametrize("suffix", [".pftrace", ".trace.json"])
def test_flows_skip_hidden_threads(tmp_path, suffix):
    file, main = one_thread()
    main.run("main (app.py:1)", 500).mark("first", 10, flow=5).mark("second", 20, flow=5)
    parked = main.stream.thread("parked").wait("poll [libc.so.6]", 500)
    parked.mark("before", 5, flow=5, category="handover").mark("after", 30, end_flow=5, category="handover")
    assert perfetto(convert(file.save(tmp_path / "hidden.cprof"), suffix), LINKS) == [[("first", "second")]]


def test_perfetto_samples_keep_their_stacks_and_lines(rich):
    trace = convert(rich, ".pftrace")
    subprocess.run(["protoc", "--decode_raw"], input=trace.read_bytes(), capture_output=True, check=True)
    leaves = """from perf_sample join stack_profile_callsite c on c.id = callsite_id
        join stack_profile_frame f on f.id = frame_id join stack_profile_mapping m on m.id = f.mapping"""
    own, deflate, lines = perfetto(
        trace,
        f"select f.name, count(*) {leaves} group by 1",
        f"select distinct depth, m.name, m.build_id {leaves} where f.name = 'deflate'",
        f"select line_number, count(*) {leaves} join stack_profile_symbol using (symbol_set_id) "
        "where f.name = 'work' group by 1",
    )
    assert dict(own) == OWN_WALL
    assert deflate == [(3, "/usr/lib/libz.so.1", "ab01")]
    assert lines == [(5, 60), (6, 40)]


def test_chrome_samples_nest_as_their_stacks(rich):
    query = "select name, dur / 1000000, depth from slice where category in ('python', 'native', 'lua')"
    slices = set(perfetto(convert(rich, ".trace.json"), query)[0])
    assert {("main", 430, 0), ("handle", 90, 1), ("zlib.compress", 60, 2), ("deflate", 60, 3), ("fib", 40, 3)} <= slices


def test_tangled_spans_and_reused_ids_keep_their_times(tmp_path):
    chance, file, expected = random.Random(1), Recording(), []
    for birth in [1, 2]:
        thread = file.process(100, birth=birth).thread(main=True).run("main (app.py:1)", 5)
        for i in range(300):
            start = chance.randrange(600)
            length = chance.choice([0, 1, 2, 3, 5, 30])
            thread.mark(f"{birth}.{i}", start, start + length)
            expected.append((f"{birth}.{i}", START + start * MS, length * MS))
    profile = file.save(tmp_path / "tangled.cprof")
    for suffix in [".pftrace", ".trace.json"]:
        slices, processes = perfetto(
            convert(profile, suffix),
            "select name, ts, dur from slice where category = 'marker'",
            "select count(*) from process where name = 'python'",
        )
        assert sorted(slices) == sorted(expected) and processes == [(2,)]

    def overlaps(name, start, length):
        others = [(a, a + size) for other, a, size in expected if other[0] == name[0]]
        return any(a < start < b < start + length or start < a < start + length < b for a, b in others)

    kinds = {name: payload["type"] for name, payload in payloads(firefox(profile)).items()}
    assert kinds == {span[0]: "Marker" if overlaps(*span) else "StackMarker" for span in expected}


@pytest.mark.parametrize("suffix", [".pftrace", ".trace.json"])
def test_trace_text_stays_text(odd, suffix):
    names, threads = perfetto(convert(odd, suffix), "select name from slice", "select name from thread")
    assert (ODD,) in names and (ODD + ";",) in threads


# ---- pprof, pstats and speedscope


def test_go_tool_pprof(rich):
    profile = convert(rich, ".pb.gz")
    rows = re.findall(r"^ *([\d.]+)ms .* (\S+)$", pprof(profile, "-top", "-unit=ms"), re.M)
    assert {name: float(ms) for ms, name in rows} == OWN_WALL
    assert re.search(r"36ms .* work /app/child.py:5\n", pprof(profile, "-top", "-sample_index=cpu", "-lines"))
    assert f"of {WALL} total" in pprof(profile, "-top", "-sample_index=samples")
    assert re.search(r"90(\.0+)?ms .*: worker", pprof(profile, "-tags"))


def test_pstats_counts_recursion_once(rich, capsys):
    stats = pstats.Stats(str(convert(rich, ".pstats")))
    main, fib = ("/app/app.py", 1, "main"), ("/app/app.py", 1, "fib")
    assert stats.stats[main] == (430, 430, 0, 0.43, {})
    assert stats.stats[fib] == (40, 40, 0.04, 0.04, {main: (40, 40, 0, 0.04), fib: (40, 40, 0.04, 0.04)})
    stats.sort_stats("cumulative").print_stats().print_callers()
    assert "{zlib.compress}" in capsys.readouterr().out


def test_pstats_has_the_exact_calls_of_trace_mode(tmp_path):
    file, thread = one_thread()
    main, fib = "main (app.py:1)", "fib (app.py:1)"
    thread.run("sampled (app.py:1)", 10).calls(10, {main: 1, f"{main};{fib}": 3, f"{main};{fib};{fib}": 2**40})
    stats = pstats.Stats(str(convert(file.save(tmp_path / "traced.cprof"), ".pstats"))).stats
    assert set(stats) == {("app.py", 1, "main"), ("app.py", 1, "fib")}
    outermost, calls, own, total, callers = stats["app.py", 1, "fib"]
    assert (outermost, calls) == (3, 2**40 + 3) and own == total == 2 * stats["app.py", 1, "main"][2] > 0
    assert callers["app.py", 1, "main"][:2] == (3, 3)


def test_pstats_names_cannot_drive_a_terminal(odd):
    ((_, _, name),) = pstats.Stats(str(convert(odd, ".pstats"))).stats
    assert name.startswith("</script>") and "\x1b" not in name and "\n" not in name


def test_speedscope_fills_gaps(tmp_path):
    file, thread = one_thread()
    thread.run("a (app.py:1);b (app.py:2)", 10).now += 25
    thread.run("a (app.py:1)", 5)
    (sampled,) = load(convert(file.save(tmp_path / "gap.cprof"), ".speedscope.json"))["profiles"]
    assert (sampled["samples"], sampled["weights"]) == ([[0, 1], [], [0]], [10 * MS, 25 * MS, 5 * MS])


def test_speedscope_loads_ours(rich, odd):
    address = (MODULES / "speedscope/dist/release/index.html").as_uri()
    with chromium() as open_tab:
        for profile, suffix, pattern in [
            (rich, ".speedscope.json", r"python \(100\) / MainThread\W+1/6.*300\.00ms \(70%\).*poll"),
            (rich, ".folded", r"300,000 \(48%\).*poll \[libc.so.6\]"),
            (odd, ".speedscope.json", r"10\.00ms \(100%\).*</script><img"),
        ]:
            page = open_tab(address)
            page.set_input_files("input[type=file]", convert(profile, suffix))
            page.wait_for_function("document.title.endsWith(' - speedscope')")
            page.get_by_text("Sandwich").click()
            page.get_by_text("Symbol Name").wait_for()
            page.get_by_text("%)").first.wait_for()
            assert re.search(pattern, page.inner_text("body"), re.S)
