"""asyncio and uvloop programs, unchanged, under `cprof run`."""

import json
import textwrap

import pytest
from support import CPROF, PYTHON, PYTHON_VERSIONS, SPIN, in_order, names, python, record, run, stacks

every_loop = pytest.mark.parametrize("loop", [*PYTHON_VERSIONS, "debian", "uvloop"])

PRELUDE = SPIN.replace("import time", "import asyncio, time")


def profile(folder, loop, source):
    runner = "import uvloop; start = uvloop.run\n" if loop == "uvloop" else "start = asyncio.run\n"
    (folder / "program.py").write_text(PRELUDE + runner + textwrap.dedent(source))
    path, result = record(folder, PYTHON if loop == "uvloop" else python(loop), "program.py")
    assert result.stderr == ""
    return path, result.stdout


def query(path, expression):
    source = f"import cprof, json, sys; profile = cprof.load(sys.argv[1]); print(json.dumps({expression}))"
    return json.loads(run(PYTHON, "-c", source, path).stdout)


def seconds(found, *chain):
    """The time in stacks that have those frames, in that order."""
    return sum(time for stack, time in found.items() if in_order(stack, *chain))


def blocks(path):
    each = "[(m.end - m.start) / 1e9, [frame.name for frame in m.stack]]"
    return query(path, f"[{each} for m in profile.markers if m.name == 'blocked event loop']")


@every_loop
def test_time_goes_to_tasks_under_their_parents(tmp_path, loop):
    source = """
        async def rows():
            await asyncio.sleep(0.3)
            yield
        async def query():
            async for _ in rows(): pass
        async def fetch(): await query()
        async def crunch():
            for _ in range(10):
                spin(0.01)
                await asyncio.sleep(0)
        async def gathers(): await asyncio.gather(fetch(), fetch(), fetch())
        async def awaits(): await asyncio.create_task(crunch(), name="cruncher")
        async def nap(): await asyncio.sleep(0.1)
        async def waits(): await asyncio.wait([asyncio.create_task(nap(), name="napper")])
        async def limits(): await asyncio.wait_for(asyncio.shield(nap()), 10)
        async def groups():
            async with asyncio.TaskGroup() as group: group.create_task(nap())
        async def main():
            for part in gathers, awaits, waits, limits, groups if hasattr(asyncio, "TaskGroup") else nap:
                await part()
        start(main())
    """
    path, _ = profile(tmp_path, loop, source)
    wall, cpu = stacks(path, "--by-thread"), stacks(path, "--weight", "cpu")
    assert 0.7 < seconds(wall, "[thread fetch]", "main", "gathers", "fetch", "query", "rows", "sleep") < 1.2
    assert seconds(cpu, "main", "awaits", "[task cruncher]", "crunch", "spin") == pytest.approx(0.1, abs=0.025)
    assert seconds(wall, "[thread napper]", "main", "waits", "[task napper]", "nap") > 0.05
    assert seconds(wall, "main", "limits", "nap", "sleep") > 0.05
    assert loop == "3.10" or seconds(wall, "main", "groups", "nap", "sleep") > 0.05
    assert seconds(wall, "[thread main]", "gathers") < 0.05  # its children have that time
    # The thread's own time is still what a clock on the wall would say.
    assert seconds(wall, "[thread MainThread]", "[idle event loop]") > 0.4
    assert seconds(wall, "[thread MainThread]", "fetch") < 0.05


@pytest.mark.parametrize("loop", ["3.10", "3.12", "3.14t", "3.15", "uvloop"])
def test_a_callback_that_blocks_the_loop_is_marked(tmp_path, loop):
    source = """
        import contextvars
        def legacy_client(): time.sleep(0.2)
        def parse(): spin(0.1)
        async def handler():
            spin(0.01)
            legacy_client()
        async def main():
            await asyncio.create_task(handler())
            await asyncio.sleep(0.15)
            asyncio.get_running_loop().call_soon(parse)
            for _ in range(500):
                spin(0.0002)
                await asyncio.sleep(0)
        contextvars.copy_context().run(start, main())
        time.sleep(0.1)
    """
    path, _ = profile(tmp_path, loop, source)
    # A busy machine may hold up other callbacks too.
    (slept, sleeper), (_, parser) = [block for block in blocks(path) if block[0] > 0.08]
    assert 0.18 < slept < 0.4 and {"main", "handler", "legacy_client", "time.sleep"} <= set(sleeper)
    assert "parse" in parser


@pytest.mark.parametrize("loop", ["3.13", "uvloop"])
def test_the_report_names_a_slow_backend_and_a_blocked_loop(tmp_path, loop):
    source = """
        async def backend(reader, writer):
            await reader.readline()
            await asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.3)
            writer.close()
        async def ask_backend(port):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"hello\\n")
            await reader.read()
            writer.close()
        def hash_password(): time.sleep(0.15)
        async def main():
            async with await asyncio.start_server(backend, "127.0.0.1", 0) as server:
                await asyncio.gather(*[ask_backend(server.sockets[0].getsockname()[1]) for _ in range(4)])
                hash_password()
        start(main())
    """
    report = run(CPROF, "report", profile(tmp_path, loop, source)[0]).stdout
    awaiting, _, blocked = report.partition("summed over tasks")[2].partition("Blocked")
    assert "program.py:15" in awaiting
    assert "hash_password" in blocked
    assert "epoll" not in report


@pytest.mark.parametrize("loop", ["3.10", "3.14", "uvloop"])
def test_a_request_stands_out_among_ten_thousand_idle_tasks(tmp_path, loop):
    source = """
        import cprof
        async def idle(event): await event.wait()
        async def request():
            with cprof.page("slow"): await asyncio.sleep(0.6)
        async def main():
            event = asyncio.Event()
            tasks = [asyncio.create_task(idle(event)) for _ in range(10_000)]
            await asyncio.sleep(0)
            start = time.perf_counter()
            await asyncio.sleep(0.6)
            await asyncio.create_task(request())
            print(time.perf_counter() - start)
            event.set()
            await asyncio.gather(*tasks)
        start(main())
    """
    path, output = profile(tmp_path, loop, source)
    assert seconds(stacks(path), "idle", "Event.wait") / 10_000 == pytest.approx(float(output), rel=0.3)
    page = stacks(path, "--page", "slow")
    assert seconds(page, "main", "request", "sleep") == pytest.approx(0.6, abs=0.25)
    assert not page.under("idle")


def test_anyio_task_groups_have_parents(tmp_path):
    source = """
        import anyio
        async def child():
            spin(0.05)
            await anyio.sleep(0.1)
        async def host():
            async with anyio.create_task_group() as group: group.start_soon(child)
        start(host())
    """
    found = stacks(profile(tmp_path, "uvloop", source)[0])
    assert seconds(found, "host", "child", "spin") > 0.03 and seconds(found, "host", "child", "sleep") > 0.05


def test_a_session_inside_a_loop_on_another_thread(tmp_path):
    source = """
        import cprof, threading
        async def old(): await asyncio.sleep(10)
        async def main():
            task = asyncio.create_task(old())
            await asyncio.sleep(0.3)
            async with cprof.Session() as session: await asyncio.sleep(0.2)
            session.profile().save("own.cprof")
            task.cancel()
        threading.Thread(target=asyncio.run, args=[main()]).start()
    """
    (tmp_path / "program.py").write_text(PRELUDE + textwrap.dedent(source))
    run(PYTHON, "program.py", cwd=tmp_path)
    assert 0.15 < seconds(stacks(tmp_path / "own.cprof"), "old", "sleep") < 0.35


@pytest.mark.parametrize("loop", ["3.10", "3.12", "3.14t", "uvloop"])
def test_tasks_that_change_all_the_time_are_never_torn(tmp_path, loop):
    source = """
        async def left_3(): await asyncio.sleep(0)
        async def right_3(): await asyncio.sleep(0)
        async def left_2(): await left_3()
        async def right_2(): await right_3()
        async def left_1(): await left_2()
        async def right_1(): await right_2()
        async def worker():
            while time.monotonic() < end:
                await left_1()
                await asyncio.create_task(right_1())
        async def main(): await asyncio.gather(*[worker() for _ in range(200)])
        end = time.monotonic() + 0.6
        start(main())
    """
    found = stacks(profile(tmp_path, loop, source)[0])
    chains = {tuple(name for name in names(stack) if name[:-1] in ("left_", "right_")) for stack in found}
    true = {tuple(f"{side}_{i + 1}" for i in range(n)) for side in ("left", "right") for n in range(4)}
    assert {("left_1", "left_2", "left_3"), ("right_1", "right_2", "right_3")} <= chains <= true


def test_resident_memory_is_a_counter(tmp_path):
    source = """
        time.sleep(0.1)
        big = b"x" * (100 << 20)
        time.sleep(0.1)
        del big
        time.sleep(0.1)
    """
    path, _ = profile(tmp_path, "3.13", source)
    values = query(path, "[counter.value for counter in profile.counters if counter.name == 'resident memory']")
    assert max(values) - values[-1] == pytest.approx(100 << 20, rel=0.1)
    assert values[0] < max(values) / 2


@pytest.mark.parametrize("loop", ["3.10", "3.11", "3.12", "3.14", "uvloop"])
def test_a_forked_worker_does_not_run_its_parents_loop(tmp_path, loop):
    source = """
        import concurrent.futures, multiprocessing
        async def bystander(): await asyncio.sleep(10)
        async def main():
            task = asyncio.create_task(bystander())
            await asyncio.sleep(0)
            began = time.perf_counter()
            with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
                await asyncio.get_running_loop().run_in_executor(pool, spin, 0.4)
            print(time.perf_counter() - began)
            task.cancel()
        start(main())
    """
    path, printed = profile(tmp_path, loop, source)
    assert [block for block in blocks(path) if block[0] > 0.3] == []
    assert seconds(stacks(path), "bystander") == pytest.approx(float(printed), rel=0.3)


@pytest.mark.parametrize("loop", ["3.13", "3.14", "3.14t", "3.15"])
def test_a_task_that_was_made_on_another_thread(tmp_path, loop):
    source = """
        import threading
        async def nap(): await asyncio.sleep(0.3)
        loop = asyncio.new_event_loop()
        task = loop.create_task(nap())
        thread = threading.Thread(target=loop.run_until_complete, args=[task])
        thread.start()
        thread.join()
        loop.close()
    """
    assert 0.2 < seconds(stacks(profile(tmp_path, loop, source)[0]), "nap", "sleep") < 0.5


@pytest.mark.parametrize("loop", ["3.13", "3.14", "3.14t", "3.15"])
def test_a_task_whose_making_thread_has_ended(tmp_path, loop):
    source = """
        import threading
        async def nap(): await asyncio.sleep(0.3)
        loop, made = asyncio.new_event_loop(), []
        thread = threading.Thread(target=lambda: made.append(loop.create_task(nap())))
        thread.start()
        thread.join()
        loop.run_until_complete(made[0])
        loop.close()
    """
    assert 0.2 < seconds(stacks(profile(tmp_path, loop, source)[0]), "nap", "sleep") < 0.5
