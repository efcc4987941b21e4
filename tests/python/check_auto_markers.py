import asyncio
import concurrent.futures.process
import concurrent.futures.thread
import contextlib
import cProfile
import functools
import gc
import importlib
import multiprocessing.dummy
import multiprocessing.pool
import multiprocessing.queues
import os
import pstats
import sys
import threading
import traceback
import unittest

from common import names, recorded


def flows(profile, first):
    return [flow for flow in profile.flows if flow.markers[0].name == first]


def hooked():
    return (
        vars(threading.Thread).copy(),
        vars(asyncio.BaseEventLoop).copy(),
        vars(concurrent.futures.thread._WorkItem).copy(),
        vars(concurrent.futures.process._WorkItem).copy(),
        vars(multiprocessing.queues.Queue).copy(),
        vars(multiprocessing.pool.Pool).copy(),
        vars(multiprocessing.pool.ApplyResult).copy(),
        importlib._bootstrap._find_and_load,
        gc.callbacks[:],
    )


async def tasks():
    async def child():
        await asyncio.sleep(0)
        return traceback.extract_stack()

    return await asyncio.create_task(child())


def stacks_of_handed_work():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        stacks = [pool.submit(traceback.extract_stack).result(), asyncio.run(tasks())]
    with multiprocessing.pool.ThreadPool(1) as pool:
        stacks += [pool.apply(traceback.extract_stack), *pool.map(traceback.extract_stack, [None])]
    try:
        import missing_module  # noqa: F401
    except ImportError as error:
        stacks.append(traceback.extract_tb(error.__traceback__))
    return [[frame.name for frame in stack] for stack in stacks]


def give_jobs(pool):
    """Returns the name of each job's function, and in how many pieces it runs."""
    assert pool.apply(abs, [-1]) == 1 and pool.apply_async(func=min, args=[1, 2]).get() == 1
    assert pool.map(abs, [-1, -2, -3], 2) == [1, 2, 3] and pool.starmap(max, [(1, 2)]) == [2]
    assert list(pool.imap(abs, [-1, -2])) == [1, 2] and list(pool.imap_unordered(hex, [1, 2], 2)) == ["0x1", "0x2"]
    assert pool.map(abs, []) == list(pool.imap(abs, [])) == []
    with contextlib.suppress(TypeError):
        pool.apply(len, [1])
    return [("abs", 1), ("min", 1), ("abs", 2), ("max", 1), ("abs", 2), ("hex", 1), ("", 0), ("", 0), ("len", 1)]


def runs_of_jobs(profile, jobs):
    runs = []
    for flow, (function, pieces) in zip(flows(profile, "Pool.submit"), jobs, strict=True):
        assert flow.ended and names(flow.markers) == ["Pool.submit", *["Pool.run"] * pieces, "Pool.done"], flow.markers
        submit, *ran, _ = flow.markers
        assert all(run.text == function and run.thread != submit.thread for run in ran), ran
        runs += ran
    return runs


def failures(pool):
    found = []
    for arguments in (len, [1]), (None,), (len, 1), (len, [], {"a": 1}), (len, [], 1), ():
        try:
            pool.apply_async(*arguments).get()
        except TypeError as error:
            found.append(traceback.format_exception(error))
    return found


class AutoMarkers(unittest.TestCase):
    def test_threads_and_their_pools(self):
        with recorded(auto_markers=True) as profile, concurrent.futures.ThreadPoolExecutor(1, "pool") as pool:
            assert list(pool.map(abs, [-1, -2])) == [1, 2]
        (started,) = flows(profile, "Thread.start")
        assert names(started.markers) == ["Thread.start", "Thread.run"] and started.markers[0].text == "pool_0"
        work = flows(profile, "Executor.submit")
        assert len(work) == 2
        for flow in work:
            submit, run = flow.markers
            assert (
                flow.ended
                and run.text == "abs"
                and run.end
                and submit.thread != run.thread == started.markers[1].thread
            )

    def test_process_pools(self):
        for method in "spawn", "fork":
            context = multiprocessing.get_context(method)
            with recorded(auto_markers=True) as profile:
                with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
                    executor_pid = executor.submit(os.getpid).result()
                with context.Pool(1) as pool:
                    jobs = give_jobs(pool)
            (flow,) = flows(profile, "Executor.submit")
            assert flow.ended and [marker.thread.pid for marker in flow.markers] == [os.getpid(), executor_pid]
            assert os.getpid() not in {run.thread.pid for run in runs_of_jobs(profile, jobs)}

    def test_work_is_named_through_the_librarys_wrappers(self):
        context = multiprocessing.get_context("fork")
        with recorded(auto_markers=True) as profile:
            with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
                assert list(executor.map(abs, [-1])) == [1]
            asyncio.run(asyncio.to_thread(functools.partial(max, 1), 2))
        texts = [[marker.text for marker in flow.markers] for flow in flows(profile, "Executor.submit")]
        assert texts == [["abs", "abs"], ["max", "max"]]

    def test_a_thread_pool_made_before_the_start(self):
        with multiprocessing.pool.ThreadPool(2) as pool, recorded(auto_markers=True) as profile:
            jobs = give_jobs(pool)
        runs = runs_of_jobs(profile, jobs)
        assert all(run.end for run in runs) and runs[-1].error.startswith("TypeError")

    def test_a_thread_pool_fails_as_it_would(self):
        with multiprocessing.pool.ThreadPool(1) as pool:
            plain = failures(pool)
            with recorded(auto_markers=True):
                assert failures(pool) == plain and len(plain) == 6

    def test_tasks(self):
        with recorded(auto_markers=True) as profile:
            asyncio.run(tasks())
        created = flows(profile, "Task.create")
        assert [flow.markers[0].text for flow in created[:2]] == ["tasks", "tasks.<locals>.child"]
        assert all(names(flow.markers) == ["Task.create", "Task.run"] and flow.ended for flow in created)

    def test_collections_and_imports(self):
        sys.modules.pop("colorsys", None)
        with recorded(auto_markers=True) as profile:
            gc.collect()
            importlib.import_module("colorsys")
            importlib.import_module("colorsys")
        assert [marker.text for marker in profile.markers if marker.category == "import"] == ["colorsys"]
        assert any(marker.name == "gc" and marker.fields == {"generation": 2} for marker in profile.markers)

    def test_tracebacks_and_other_profilers_see_no_change(self):
        def observe():
            # From 3.12 cProfile mixes in the calls of all threads, and a ThreadPool does not wait for its own to end.
            for thread in threading.enumerate():
                if isinstance(thread, multiprocessing.dummy.DummyProcess):
                    thread.join()
            with cProfile.Profile() as other:
                asyncio.run(tasks())
            counts = pstats.Stats(other).stats.items()
            return stacks_of_handed_work(), {place: count[0] for place, count in counts if "asyncio" in place[0]}

        observe()
        plain = observe()
        with recorded(auto_markers=True):
            assert observe() == plain

    def test_removed_on_stop_and_by_the_switch(self):
        before = hooked()
        with recorded(auto_markers=False) as without:
            assert hooked() == before
            with recorded(auto_markers=True):
                assert all(now != then for now, then in zip(hooked(), before, strict=True))
                stacks_of_handed_work()
            assert hooked() == before
        assert without.markers == []

    def test_a_later_patch_by_another_library_stays(self):
        original = threading.Thread.start
        self.addCleanup(setattr, threading.Thread, "start", original)
        with recorded(auto_markers=True):
            ours = threading.Thread.start
            theirs = threading.Thread.start = lambda thread: ours(thread)
        assert threading.Thread.start is theirs
        with recorded(auto_markers=True) as profile:
            thread = threading.Thread()
            thread.start()
            thread.join()
        assert names(profile.markers).count("Thread.start") == 1
