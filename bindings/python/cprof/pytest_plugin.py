"""`pytest --cprof`: profiles the run, with a page for each test."""

import os
from collections.abc import Generator
from typing import Any

import pytest

from ._cprof import Error, page, span
from ._session import Session

DEFAULT_OUTPUT = "profile.cprof"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cprof")
    group.addoption("--cprof", action="store_true", help="profile the tests, with a page for each")
    group.addoption("--cprof-output", metavar="FILE", help=f"where the profile goes (default: {DEFAULT_OUTPUT})")
    group.addoption("--cprof-rate", metavar="HZ", type=float, default=1000, help="samples a second (default: 1000)")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("cprof") or config.getoption("cprof_output"):
        config.pluginmanager.register(Pages())
        if not hasattr(config, "workerinput"):  # a worker of pytest-xdist is recorded as a child
            config.pluginmanager.register(Recording(config))


class Pages:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        with page(item.nodeid):
            yield

    @staticmethod
    def _phase(name: str) -> Generator[None, Any, None]:
        with span(name, category="pytest") as phase:
            outcome = yield
            phase.__exit__(None, outcome.exception, None)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        yield from self._phase("setup")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        yield from self._phase("call")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        yield from self._phase("teardown")


class Recording:
    def __init__(self, config: pytest.Config) -> None:
        self.name = config.getoption("cprof_output") or DEFAULT_OUTPUT
        self.path = str(config.invocation_params.dir / self.name)
        try:
            self.session = Session(rate=config.getoption("cprof_rate"), output=self.path)
            if self.name == DEFAULT_OUTPUT and os.path.exists(self.path):
                os.replace(self.path, self.path.removesuffix(".cprof") + ".prev.cprof")  # for `cprof diff`
            self.session.start()
        except (Error, OSError) as error:
            raise pytest.UsageError(f"--cprof: {error}") from None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("cprof")
        try:
            self.session.stop()
            terminalreporter.write(f"{self.session.profile()}Saved {self.name}\n")
        except Error as error:
            terminalreporter.line(f"cprof: {error}")

    def pytest_unconfigure(self) -> None:
        self.session.close()
