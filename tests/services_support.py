"""Daemons, servers and other programs that run in the background of a test."""

import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import cprof
import pytest
from support import CPROF, PYTHON, run, write
from synthetic import varint

APP = """
    def render():
        return sum(number * number for number in range(20000))
    def app(environ, start_response):
        start_response("200 OK", [])
        return [str(render()).encode()]
"""

# Any wrong answer ends it.
LOAD = """
import sys, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
while True:
    assert opener.open(sys.argv[1], timeout=30).read() == b"2666466670000"
    print(flush=True)
"""

BUSY = """
import time
def spin():
    sum(range(20000))
print("ready", flush=True)
while True:
    spin()
    time.sleep(0.001)
"""


def until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


class Scene:
    """Owns the processes of a test, and a folder whose path is short enough for sockets."""

    def __init__(self, folder):
        self.folder = folder
        self.socket = folder / "daemon.sock"
        self.traces = folder / "traces"
        self.linked = {"CPROF_SOCKET": self.socket}
        self.temporary = {"TMPDIR": folder}
        self.processes = []

    def start(self, *command, env=None, ready=None, **options):
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                env=os.environ | {name: str(value) for name, value in (env or {}).items()},
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        process.output = lambda: log.read_text(errors="replace")
        self.processes.append(process)
        if ready:
            until(lambda: process.poll() is not None or re.search(ready, process.output()))
            process.ready = re.search(ready, process.output())
            assert process.ready, process.output()
        return process

    def daemon(self, *options, ready="listening", env=None):
        command = CPROF, "daemon", "--socket", self.socket, "--dir", self.traces, *options
        return self.start(*command, ready=ready, env=env)

    def server(self, *launcher, env=None):
        """Gunicorn with two workers on loopback, and a client that keeps it busy."""
        write(self.folder / "app.py", APP)
        command = PYTHON, "-m", "gunicorn", "--no-control-socket", "-w", "2", "-b", "127.0.0.1:0", "app:app"
        server = self.start(*launcher, *command, env=env, ready=r"(?s)Listening at: (\S+) \((\d+)\)(.*Booting){2}")
        server.master = int(server.ready[2])
        server.workers = lambda: [int(pid) for pid in re.findall(r"worker with pid: (\d+)", server.output())]
        server.load = self.start(PYTHON, "-c", LOAD, server.ready[1], ready="^\n")
        return server

    def cprof(self, *arguments, **options):
        return run(CPROF, *arguments, cwd=self.folder, **options)

    def programs(self, *options):
        listed = self.cprof("ps", "--json", *(options or ("--socket", self.socket)))
        return {program["pid"]: program for program in json.loads(listed.stdout)}

    def kept_traces(self):
        return sorted(self.traces.glob("*.cprof"))

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(20)
        connection.connect(str(self.socket))
        return connection


@contextmanager
def open_scene():
    with tempfile.TemporaryDirectory(prefix="cprof-") as folder:
        scene = Scene(Path(folder))
        try:
            yield scene
        finally:
            for process in reversed(scene.processes):
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


@pytest.fixture
def scene():
    with open_scene() as scene:
        yield scene


@pytest.fixture(scope="module")
def service():
    """A daemon and a server under load, shared by the tests that leave them as they are."""
    with open_scene() as scene:
        scene.daemon()
        scene.web = scene.server(env=scene.linked)
        scene.family = {scene.web.master, *scene.web.workers()}
        until(lambda: set(scene.programs()) == scene.family)
        yield scene


def recorded(scene, *options):
    scene.cprof("record", "-q", "--duration", "0.4", "-o", "out.cprof", *options)
    return cprof.load(scene.folder / "out.cprof")


LUA_SERVICE = """
    require "cprof"
    local function churn() local sum = 0; for i = 1, 100000 do sum = sum + i end; return sum end
    print("ready"); io.stdout:flush()
    while true do churn() end
"""


def still_serves(server):
    answered = len(server.load.output())
    until(lambda: len(server.load.output()) > answered + 60)
    return server.load.poll() is None and not server.load.output().strip()


def functions(profile, pid=None):
    return {frame.name for sample in profile.samples if pid in (None, sample.thread.pid) for frame in sample.stack}


def pids(profile):
    return {process.pid for process in profile.processes}


def message(kind, *fields):
    """One of core/protocol/protocol.h."""
    payload = b"".join(varint(field) if isinstance(field, int) else varint(len(field)) + field for field in fields)
    return varint(kind) + varint(len(payload)) + payload


QUESTION, DATA = 11, 12
LIST, INVITE, PAST, OWN_EVENT, RELAYED_EVENT = range(5)


def question(kind, amount=0, version=2):
    return message(QUESTION, version, kind, 0, 1, amount, b"")


def rest_of(connection):
    """All that comes until the other end hangs up."""
    received = b""
    with connection, suppress(ConnectionResetError):
        while piece := connection.recv(65536):
            received += piece
    return received
