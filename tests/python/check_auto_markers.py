import asyncio
import concurrent.futures.process
import concurrent.futures.thread
import cProfile
import gc
import importlib
import multiprocessing.pool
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
    try:
        import missing_module  # noqa: F401
    except ImportError as error:
        stacks.append(traceback.extract_tb(error.__traceback__))
    return [[frame.name for frame in stack] for stack in stacks]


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
        context = multiprocessing.get_context("spawn")
        with recorded(auto_markers=True) as profile:
            with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
                executor_pid = executor.submit(os.getpid).result()
            with context.Pool(1) as pool:
                pool_pid = pool.apply(os.getpid)
                assert list(pool.imap(abs, [-1, -2])) == [1, 2]
        here = os.getpid()
        pids = [[marker.thread.pid for marker in flow.markers] for flow in flows(profile, "Executor.submit")]
        assert pids == [[here, executor_pid]]
        pids = [[marker.thread.pid for marker in flow.markers] for flow in flows(profile, "Pool.submit")]
        assert pids == [[here, pool_pid], [here, pool_pid, pool_pid]]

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
