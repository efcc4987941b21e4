"""The viewer, used through its page in a real browser."""

import html
import random
import re

import pytest
from export_profiles import CPU, GIL, ODD, OWN_WALL, WALL, odd_profile, rich_profile
from export_support import chromium, convert
from support import CPROF, PYTHON, record, run, write
from synthetic import RUNNING, SAMPLES, TASKS, WAITING, Recording, at, one_thread, sample_rows

# Where things are in the timeline of rich_profile: 430 ms over 1000 pixels, after the names.
GUTTER, MAIN_TRACK, FIRST_MARKER_ROW, MARKER_ROW = 190, 58, 80, 16
COLORS = {"python": (0xF6, 0xC8, 0x5F), "lua": (0xC5, 0xA6, 0xF2), "native": (0x8C, 0xC4, 0xF2)}


@pytest.fixture(scope="module")
def open_tab():
    with chromium() as opener:
        yield opener


@pytest.fixture
def show(open_tab):
    def show(path, *options, **tab_options):
        page = open_tab((path if path.suffix == ".html" else convert(path, ".html", *options)).as_uri(), **tab_options)
        page.wait_for_selector("#table table")
        painted(page)
        return page

    return show


@pytest.fixture
def rich(show, tmp_path):
    return show(rich_profile(tmp_path / "rich.cprof"))


def painted(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    painted(page)


def microseconds(title):
    return int(title.split(" ")[0].replace(",", ""))


def total_ms(page):
    return microseconds(page.get_attribute("#total", "title")) / 1000


def table(page):
    return page.eval_on_selector_all(
        "#table tbody tr", "rows => rows.map((r) => [...r.cells].map((c) => c.textContent))"
    )


def own_ms(page):
    rows = page.eval_on_selector_all("#table tbody tr", "rows => rows.map((r) => [r.cells[0].title, r.cells[2].title])")
    return {name.rsplit(" ", 1)[0]: microseconds(own) / 1000 for own, name in rows if microseconds(own)}


def on_timeline(page, ms, y):
    box = page.locator("#timeline canvas").bounding_box()
    return GUTTER + ms / 430 * (box["width"] - GUTTER), box["y"] + y


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def pixels(page, panel, color):
    count = """(canvas, [r, g, b]) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((_, i) => i % 4 === 0 && data[i] === r && data[i + 1] === g && data[i + 2] === b).length;
    }"""
    painted(page)
    return page.eval_on_selector(f"#{panel} canvas", count, list(color))


def test_totals_by_each_weight(rich):
    assert (total_ms(rich), own_ms(rich)) == (WALL, OWN_WALL)
    assert "1 parked thread hidden" in rich.inner_text("#facts")
    rich.get_by_role("button", name="CPU").click()
    assert total_ms(rich) == CPU and "poll" not in own_ms(rich)
    for key, expected in [("g", GIL), ("a", WALL - CPU), ("w", WALL)]:
        press(rich, key)
        assert total_ms(rich) == expected
    assert ["40.0 ms", "40.0 ms", "fib app.py:1"] in table(rich)


def test_frames_and_cpu_use_are_coloured_by_language(rich):
    for panel in ["flame", "timeline"]:
        assert all(pixels(rich, panel, color) > 500 for color in COLORS.values())


def test_dragging_narrows_all_below(rich):
    drag(rich, on_timeline(rich, 301, MAIN_TRACK), on_timeline(rich, 172, MAIN_TRACK))
    assert own_ms(rich) == {"poll": pytest.approx(129, abs=1)}
    assert pixels(rich, "flame", COLORS["lua"]) == 0
    press(rich, "z", "+")
    rich.focus("#timeline")
    press(rich, "Enter")
    assert total_ms(rich) == pytest.approx(129 * 1.1 / 2, abs=1)
    press(rich, "Escape")
    assert total_ms(rich) == WALL


def test_clicking_a_span_a_page_or_a_thread(rich):
    rich.mouse.click(*on_timeline(rich, 30, FIRST_MARKER_ROW))
    assert own_ms(rich) == {"deflate": 60, "handle": 30}
    assert re.search(r"Category\s+queue\s+size\s+3", rich.inner_text("#details"))
    rich.mouse.click(*on_timeline(rich, 80, FIRST_MARKER_ROW + MARKER_ROW))
    assert own_ms(rich) == {"handle": 30} and "Page GET /items" in rich.inner_text("#chips")
    rich.click("#chips button")
    rich.mouse.click(50, on_timeline(rich, 0, MAIN_TRACK)[1])
    assert total_ms(rich) == 430
    press(rich, "ArrowDown")
    assert own_ms(rich) == {"step": 70, "acquire": 20}


def test_flows_have_arrows_and_can_be_followed(rich):
    arrow = (0xC2, 0x25, 0x7A)
    faint = pixels(rich, "timeline", arrow)
    press(rich, "]")
    assert pixels(rich, "timeline", arrow) > faint + 20
    assert rich.locator("#details button").count() == 4
    rich.get_by_role("button", name="finish on MainThread").click()
    assert own_ms(rich) == {"work": 20}


def test_hovering_describes_counters_and_samples(rich):
    rich.mouse.move(*on_timeline(rich, 200, MAIN_TRACK))
    assert re.search(r"waiting at 0\.(200|199).*poll.*main", rich.inner_text("#tooltip"), re.S)
    seen = ""
    for y in range(150, 260, 12):
        rich.mouse.move(*on_timeline(rich, 25, y))
        seen += rich.text_content("#tooltip")
    assert "queue lengthValue7.5" in seen


def test_search_sorting_and_folding(rich):
    press(rich, "/")
    rich.keyboard.type("GAME.lua")
    assert [row[2] for row in table(rich)] == ["step game.lua:1", "run game.lua:1"]
    assert "70.0 ms (11.3%)" in rich.inner_text("#matches") and pixels(rich, "flame", COLORS["python"]) == 0
    press(rich, "Escape")
    rich.get_by_role("button", name="Total").click()
    assert table(rich)[0][2] == "main app.py:1"
    for first in ["acquire ", "zlib.compress "]:
        rich.locator("th button").last.click()
        assert table(rich)[0][2] == first
    press(rich, "n")
    assert own_ms(rich)["zlib.compress"] == 60 and total_ms(rich) == WALL


def test_the_keyboard_walks_the_flame_graph_and_the_table(rich):
    rich.focus("#flame")
    press(rich, "ArrowDown", "ArrowRight", "ArrowRight", "Enter")
    assert "Zoom run" in rich.inner_text("#chips") and pixels(rich, "flame", COLORS["python"]) == 0
    press(rich, "Backspace")
    assert pixels(rich, "flame", COLORS["python"]) > 0
    press(rich, "Escape", "3")
    rich.focus("#table")
    press(rich, "ArrowDown")
    assert table(rich)[0][:3] == ["outer", "1", "90.0 ms"] and total_ms(rich) == 90
    press(rich, "?")
    assert rich.is_visible("dialog")


def test_themes_follow_the_system_until_switched(show, tmp_path):
    page = show(rich_profile(tmp_path / "rich.cprof"), color_scheme="dark")
    assert pixels(page, "flame", COLORS["python"]) == 0
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 29)"
    press(page, "t")
    assert pixels(page, "flame", COLORS["python"]) > 0


def test_hot_lines_quote_only_scripts(show, tmp_path):
    lines = [f"line_{number} = '<b>'" for number in range(1, 21)]
    script, notes = write(tmp_path / "app.py", "\n".join(lines)), write(tmp_path / "notes.txt", "private")
    file, thread = one_thread()
    thread.run(f"f ({script}:10);deflate [libz.so.1]", 30).run(f"f ({script}:11)", 10).run(f"g ({notes}:1)", 5)
    profile = file.save(tmp_path / "lines.cprof")
    page = show(profile)
    assert re.findall(r"line_(\d+)", page.inner_text("#details")) == ["8", "9", "10", "11", "12", "13"]
    assert re.search(r"30.0 ms\s+10\s+line_10 = '<b>'", page.inner_text("#details"))
    press(page, "2")
    assert [row[2] for row in table(page)] == [f"app.py:10 {lines[9]}", f"app.py:11 {lines[10]}", "notes.txt:1 g"]
    assert "line_" not in show(profile, "--no-source").inner_text("body")


def test_diff_view(show, tmp_path):
    def version(name, **times):
        file, thread = one_thread()
        for function, ms in times.items():
            thread.run(f"main (app.py:1);{function} (app.py:2)", ms)
        return file.save(tmp_path / name)

    old, new = version("old.cprof", grew=100, gone=300, same=500), version("new.cprof", grew=600, same=502)
    run(CPROF, "view", new, "--base", old, "-o", tmp_path / "diff.html")
    page = show(tmp_path / "diff.html")
    assert page.locator("td.slower").first.inner_text() == "+500 ms"
    assert page.inner_text("td.faster") == "−300 ms"
    assert "+2.00 ms" in page.locator("td.muted").all_inner_texts()
    assert "+202 ms against the baseline" in page.inner_text("#chips")
    assert pixels(page, "flame", (0xF0, 0x77, 0x6B)) > 3000
    press(page, "d")
    assert own_ms(page) == {"grew": 600, "same": 502}


def test_text_stays_text(show, tmp_path):
    page = show(odd_profile(tmp_path / "odd.cprof"))
    press(page, "]")
    assert page.text_content("#title") == page.text_content(".problem") == ODD
    assert page.text_content("#details").count(ODD) == 7 and "__proto__" in page.text_content("#details")
    press(page, "3", "2", "1")
    assert page.locator("img").count() == 0 and page.title().endswith(" - cprof")


def test_awaiting_tasks_count_only_when_chosen(show, tmp_path):
    file, thread = one_thread()
    thread.run("main (app.py:1)", 100)
    thread.stream.thread("fetch", flags=TASKS).samples("fetch (app.py:9)", 10, 10_000, 0, WAITING, step=10)
    page = show(file.save(tmp_path / "tasks.cprof"))
    assert total_ms(page) == 100
    page.focus("#timeline")
    press(page, "ArrowDown", "ArrowDown")
    assert own_ms(page) == {"fetch": 100_000}


def test_an_empty_profile_in_a_sandboxed_frame(open_tab, tmp_path):
    inner = convert(Recording().save(tmp_path / "empty.cprof"), ".html").read_text()
    outer = write(tmp_path / "outer.html", f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(inner)}"></iframe>')
    frame = open_tab(outer.as_uri()).frame_locator("iframe")
    assert frame.locator(".empty").inner_text() == "Nothing here."


def test_a_real_program(show, tmp_path):
    program = """
        import time
        def nap():
            time.sleep(0.3)
        nap()
    """
    profile, _ = record(tmp_path, PYTHON, write(tmp_path / "app.py", program))
    assert re.search(r"\d ms\s+3\s+time.sleep\(0.3\)", show(profile).inner_text("#details"))


def test_an_hour_of_16_threads_is_thinned_with_exact_totals(show, tmp_path):
    chance, file = random.Random(1), Recording()
    process = file.process()
    hot, rare = process.stack("main (app.py:1);hot (app.py:2)"), process.stack("main (app.py:1);rare (app.py:3)")
    for number in range(16):
        thread = process.thread(f"worker {number}", main=not number)
        # Every minute has the same 1,000 rows after its first: a fifth of its time is rare's.
        rows = [
            (60_000 * (i + 1), 60_000, 30_000, thread.number, hot if chance.random() < 0.8 else rare, 0, RUNNING, 0)
            for i in range(1000)
        ]
        rest = sample_rows(rows)[len(sample_rows(rows[:1])) :]
        for minute in range(60):
            process.add(SAMPLES, sample_rows([(at(minute * 60_000) // 1000 + rows[0][0], *rows[0][1:])]) + rest)
        thread.rare = 3600 * sum(row[4] == rare for row in rows)
    for i in range(90_000):
        thread.mark("tick", i * 39, i * 39 + (30 if i == 50_001 else 1))
    thread.mark("deploy", 1_800_000)
    file.end = 3_600_000
    path = convert(file.save(tmp_path / "hour.cprof"), ".html")
    assert path.stat().st_size < 20_000_000

    page = show(path)
    notices = page.inner_text("#notices")
    assert "joins samples into steps" in notices and "of 90001 markers" in notices
    rare_ms = sum(thread.rare for thread in process.threads)
    assert own_ms(page) == {"hot": 16 * 3_600_000 - rare_ms, "rare": rare_ms}
    drag(page, on_timeline(page, 0, MAIN_TRACK), on_timeline(page, 215, MAIN_TRACK))
    assert page.inner_text("#total").startswith("about")
    assert own_ms(page)["rare"] == pytest.approx(rare_ms / 2, rel=0.03)
    press(page, "3")
    page.click("#table tbody tr")
    assert table(page)[0][1] == "90,000" and re.search(r"Duration\s+30.0 ms", page.inner_text("#details"))
    press(page, "Escape")
    page.fill("#search", "deploy")
    press(page, "Enter", "0", "]")
    assert page.inner_text("#details h2") == "deploy"

    minute = show(tmp_path / "hour.cprof", "--from=1800s", "--to=1860s")
    assert "Thinned" not in minute.inner_text("#notices")
    assert own_ms(minute) == {"hot": 16 * 60_000 - rare_ms / 60, "rare": rare_ms / 60}


def test_very_many_stacks_fold_into_their_callers(show, tmp_path):
    file, thread = one_thread()
    thread.run("main (app.py:1);hot (app.py:2)", 1000)
    leaves = [f"main (app.py:1);wide (app.py:{a + 1});leaf (app.py:{b + 1})" for a in range(450) for b in range(450)]
    rows = [
        (at(1001 + i) // 1000, 1000, 1000, 1, thread.stream.stack(leaf), 0, RUNNING, 0) for i, leaf in enumerate(leaves)
    ]
    thread.stream.add(SAMPLES, sample_rows(rows))
    file.end = 1000 + len(leaves)
    page = show(file.save(tmp_path / "wide.cprof"))
    assert own_ms(page) == {"hot": 1000, "[small calls]": len(leaves)}
    assert "[small calls]" in page.inner_text("#notices")
