import json
import os
import pathlib
import pickle
import unittest

import cprof
from common import names, only, recorded, spin


def first():
    spin(0.06)


def second():
    spin(0.02)


class Profiles(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with recorded(rate=1000, children=False) as later:
            for size, work in enumerate([first, second]):
                with cprof.span("step", size=size):
                    work()
        cls.profile = later.profile

    def functions(self, profile):
        return set(names(profile.top(0, sort="total"))) & {"first", "second"}

    def functions_seen(self, profile):
        """Kernel time that no tick came for is dated when it is billed, which may be long after its function."""
        stacks = [names(sample.stack) for sample in profile.samples]
        return {name for stack in stacks if "[kernel]" not in stack for name in stack} & {"first", "second"}

    def test_samples(self):
        profile = self.profile
        sample = next(sample for sample in profile.samples if "first" in names(sample.stack))
        frame = only(sample.stack, "first")
        assert (frame.file, frame.line, frame.kind) == (__file__, first.__code__.co_firstlineno + 1, "python")
        assert names(sample.stack).index("first") < names(sample.stack).index("spin")
        assert profile.start <= sample.time <= profile.end and sample.thread in profile.threads
        assert sample.thread.pid == os.getpid() == profile.processes[0].pid
        assert profile.stats.samples == len(profile.samples) and profile.stats.cpu >= 70e6
        assert profile.problems == []

    def test_tables_are_sequences(self):
        markers = self.profile.markers
        assert markers[-1] == markers[1] == self.profile.markers[1] != markers[0]
        assert markers[::-1] == list(reversed(markers)) and markers == list(markers) != markers[:1]
        assert len({markers[0].thread, markers[1].thread}) == 1
        assert list(dict(markers[0])) == markers.columns and markers[0]["name"] == "step" and "step" in repr(markers[0])
        self.assertRaises(IndexError, markers.__getitem__, 2)
        self.assertRaises(IndexError, markers.__getitem__, -3)
        self.assertRaises(AttributeError, getattr, markers[0], "nothing")
        self.assertRaises(AttributeError, setattr, markers[0], "name", "x")

    def test_rows_outlive_their_profile(self):
        row = pickle.loads(pickle.dumps(self.profile)).markers[0]
        assert row.thread.process.pid == os.getpid()

    def test_queries(self):
        profile = self.profile
        totals = {row.name: row.total for row in profile.top(n=0, weight="cpu", sort="total")}
        assert totals["first"] > totals["second"] > 0 and len(profile.top(1)) == 1
        assert not [name for name in totals if name.startswith("Session.")]
        tree = profile.tree()
        assert {tree[row.parent].name for row in tree if row.name == "spin"} == {"first", "second"}
        assert set(names(profile.callers("spin"))) == {"first", "second"} and "spin" in names(profile.callees("first"))
        assert any("spin(0.06)" in row.source for row in profile.source("first"))
        assert "spin" in str(profile) and "spin" in repr(profile.top(0, sort="total"))
        self.assertRaisesRegex(ValueError, "weight", profile.top, weight="mass")
        self.assertRaises(TypeError, profile.tree, 1)

    def test_filters(self):
        profile = self.profile
        assert [step.fields for step in profile.filter(within="step", where={"size": 1}).markers] == [{"size": 1}]
        early, late = ((step.start + step.end - 2 * profile.start) / 2e9 for step in profile.markers)
        assert self.functions(profile.filter(end=early)) == {"first"}
        assert self.functions_seen(profile.filter(start=late)) == {"second"}
        self.assertRaisesRegex(ValueError, "colour", profile.filter, colour=1)

    def test_diff_and_merge(self):
        profile = self.profile
        change = profile.diff(profile.filter(within="step", where="size=1"))[0]
        assert change.new < change.old
        with recorded() as other:
            cprof.mark("other")
        assert names(cprof.merge(iter([profile, other.profile])).markers) == ["step", "step", "other"]
        self.assertRaisesRegex(TypeError, "other", profile.diff, 1)
        self.assertRaisesRegex(TypeError, "profiles", cprof.merge, [1])
        self.assertRaisesRegex(TypeError, "profiles must be a list", cprof.merge, profile)
        self.assertRaisesRegex(ValueError, "profiles", cprof.merge, [])

    def test_files(self):
        profile = self.profile
        profile.save(pathlib.Path("run.cprof"))
        assert [row.time for row in cprof.load("run.cprof").samples] == [row.time for row in profile.samples]
        profile.save("run.folded", weight="cpu", lines=True)
        assert pathlib.Path("run.folded").read_bytes() == profile.export(".folded", weight="cpu", lines=True)
        assert json.loads(profile.export(".json"))["threads"]
        self.assertRaisesRegex(cprof.FileError, "absent.cprof", cprof.load, "absent.cprof")
        self.assertRaisesRegex(cprof.FormatError, "run.folded", cprof.load, "run.folded")
        self.assertRaisesRegex(cprof.OptionError, "pftrace", profile.save, "run.unknown")
        self.assertRaisesRegex(TypeError, "path", profile.save, None)
