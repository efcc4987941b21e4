import asyncio
import concurrent.futures
import cProfile
import datetime
import gc
import os
import pathlib
import pstats
import queue
import signal
import subprocess
import sys
import threading
import time
import unittest
import weakref

import cprof
from common import names, recorded, spin


class Sessions(unittest.TestCase):
    def session(self, **options):
        session = cprof.Session(**{"auto_markers": False} | options)
        self.addCleanup(session.close)
        return session

    def test_states_and_switches(self):
        session = self.session()
        assert session.state == "stopped" and not session.flush() and not session.wait_for_sample()
        self.assertRaises(cprof.StateError, session.profile)
        assert session.start() is session and session.state == "running" and session.wait_for_sample()
        session.pause()
        cprof.mark("paused")
        assert session.state == "paused"
        session.pause_sampling()
        session.resume()
        cprof.mark("markers only")
        assert session.flush(timeout="5s") and not session.wait_for_sample(0.05)
        session.resume_sampling()
        assert session.wait_for_sample()
        session.stop()
        session.stop()
        profile = session.profile()
        session.close()
        session.close()
        assert names(profile.markers) == ["markers only"] and session.state == "stopped"
        self.assertRaisesRegex(cprof.StateError, "closed", session.start)

    def test_start_is_afresh_and_ensure_started_is_not(self):
        session = self.session(rate=0).start()
        cprof.mark("first")
        assert names(session.ensure_started(rate=0).profile().markers) == ["first"]
        assert names(session.ensure_started(rate=10).profile().markers) == []
        cprof.mark("second")
        assert names(session.start().profile().markers) == []

    def test_wrong_options_are_named(self):
        for error, options in [
            (ValueError, {"rate": -1}),
            (ValueError, {"buffer": "much"}),
            (ValueError, {"policy": "x"}),
            (ValueError, {"backend": "x"}),
            (ValueError, {"duration": "soon"}),
            (ValueError, {"colour": 1}),
            (ValueError, {"output": "a\0b"}),
            (TypeError, {"threads": object()}),
            (TypeError, {"on_stop": 1}),
        ]:
            self.assertRaisesRegex(error, next(iter(options)), cprof.Session, **options)
        self.assertRaisesRegex(TypeError, "rate must be .*not list", cprof.Session, rate=[1])
        self.assertRaisesRegex(ValueError, "timeout", self.session().flush, -1)
        with self.assertRaisesRegex(cprof.FileError, "missing"):
            self.session(output="missing/folder.cprof").start()

    def test_two_sessions_are_apart(self):
        with recorded(categories=["a", "b"]) as outer:
            with recorded() as inner:
                for category in "abc":
                    cprof.mark(category, category=category)
            cprof.mark("later", category="a")
        assert (names(outer.markers), names(inner.markers)) == (["a", "b", "later"], ["a", "b", "c"])

    def test_default_session(self):
        cprof.start(rate=0, auto_markers=False)
        cprof.mark("dropped")
        cprof.start(rate=0, auto_markers=False)
        cprof.mark("kept")
        assert names(cprof.stop().markers) == names(cprof.stop().markers) == ["kept"]

    def test_decorator_spans_the_outermost_call(self):
        session = self.session(rate=0)

        @session
        def recurse(depth):
            cprof.mark(str(depth))
            return depth and recurse(depth - 1)

        recurse(2)
        assert session.state == "stopped" and names(session.profile().markers) == ["2", "1", "0"]

    def test_duration_stops_a_session_that_nobody_holds(self):
        stopped, environment = queue.SimpleQueue(), dict(os.environ)
        cprof.Session(duration=datetime.timedelta(milliseconds=20), output="timed.cprof", on_stop=stopped.put).start()
        gc.collect()
        session = stopped.get(timeout=30)
        assert session.state == "stopped" and cprof.load("timed.cprof").threads
        session.close()
        assert stopped.empty() and os.environ == environment

    def test_a_stopped_session_is_not_seen_by_the_next_profiler(self):
        session = self.session(rate=0)
        for _ in range(50):
            session.start().stop()
            with cProfile.Profile() as other:
                time.sleep(0.001)
            assert not [place for place in pstats.Stats(other).stats if place[0].startswith(cprof.__path__[0])]

    def test_blocking_in_a_callback_is_an_error(self):
        outcomes = queue.SimpleQueue()

        def on_stop(session):
            for call in session.flush, session.profile:
                try:
                    call()
                except cprof.StateError as error:
                    outcomes.put(error)
            outcomes.put(session.profile_async())

        with self.session(on_stop=on_stop):
            pass
        first, second, future = (outcomes.get(timeout=30) for _ in range(3))
        assert "callback" in str(first) and "callback" in str(second) and isinstance(future.result(30), cprof.Profile)

    def test_a_stopped_session_is_freed(self):
        done = threading.Event()
        with cprof.Session(on_stop=lambda _: done.set()) as session:
            reference = weakref.ref(session)
        del session
        assert done.wait(30)
        deadline = time.monotonic() + 30
        while reference() and time.monotonic() < deadline:
            time.sleep(0.001)
        assert reference() is None

    def test_futures(self):
        session = self.session(rate=0)

        @session
        async def main():
            cprof.mark("awaited")
            assert await session.flush_async() is True
            await session.save_async(pathlib.Path("saved.cprof"), last="1m")
            with self.assertRaises(cprof.FileError):
                await session.save_async("missing/saved.cprof")
            return await session.profile_async()

        assert names(asyncio.run(main()).markers) == names(cprof.load("saved.cprof").markers) == ["awaited"]
        futures = [session.start_async(rate=10), session.stop_async(), session.flush_async()]
        assert not concurrent.futures.wait(futures, 30).not_done and not futures[0].cancel()
        assert [future.result() for future in futures] == [None, None, False]

    def test_read_consumes(self):
        session = self.session(rate=0).start()
        cprof.mark("first")
        session.flush()
        pieces = list(session.read())
        cprof.mark("second")
        session.stop()
        assert names(session.profile().markers) == ["second"]
        assert names(cprof.loads(b"".join(pieces + list(session.read()))).markers) == ["first", "second"]

    def test_chunks(self):
        session = self.session(rate=0).start()
        for _ in range(500):
            cprof.mark("filler", "x" * 4000)
        session.flush()
        update = session.next_chunk_update()
        assert update.released_bytes > 0 and update.oldest_done <= update.newest_done and not update.final
        session.destroy_chunks(update.newest_done)
        session.stop()
        assert session.next_chunk_update().final and session.profile().stats.markers_overwritten > 0

    def test_progress(self):
        session, steps = self.session().start(), []
        session.profile(progress=lambda fraction, step: steps.append((fraction, step)))
        assert steps[-1][0] == 1 and all(isinstance(step, str) for _, step in steps)
        self.assertRaises(ZeroDivisionError, session.profile, lambda *_: 1 / 0)

    def test_from_config(self):
        stopped = threading.Event()
        session = cprof.Session.from_config(b"\x18\x14", on_stop=lambda _: stopped.set())  # duration_ms: 20
        session.start()
        assert stopped.wait(30)
        self.assertRaises(cprof.Error, cprof.Session.from_config, b"\x0a\x7f")
        self.assertRaisesRegex(TypeError, "config", cprof.Session.from_config, "text")

    def test_waits_let_threads_run_and_signals_in(self):
        def interrupt(*_):
            raise KeyboardInterrupt

        def wait():
            while True:
                session.next_chunk_update(timeout=100)

        session = self.session(rate=0).start()
        self.addCleanup(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, interrupt))
        timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGUSR1])
        began = time.monotonic()
        with self.assertRaises(KeyboardInterrupt):
            timer.start()
            wait()
        timer.join()
        assert time.monotonic() - began < 50 and session.flush()

    def test_children_get_the_environment(self):
        before = dict(os.environ)
        with recorded() as profile:
            child = "import cprof; cprof.mark('child')"
            subprocess.run([sys.executable, "-c", child], env=dict(os.environ), check=True)
        assert os.environ == before
        assert names(profile.markers) == ["child"] and profile.markers[0].thread.pid != os.getpid()

    def test_thread_cpu_time(self):
        spun, release = threading.Event(), threading.Event()
        thread = threading.Thread(target=lambda: (spin(0.01), spun.set(), release.wait()))
        assert cprof.thread_cpu_time_ns(thread) is None
        thread.start()
        spun.wait()
        by_object, by_id = cprof.thread_cpu_time_ns(thread), cprof.thread_cpu_time_ns(thread=thread.native_id)
        release.set()
        thread.join()
        assert 10e6 <= by_object <= by_id and cprof.thread_cpu_time_ns(thread) is None
        assert time.thread_time_ns() <= cprof.thread_cpu_time_ns() <= time.thread_time_ns()
        self.assertRaisesRegex(TypeError, "thread", cprof.thread_cpu_time_ns, "main")
