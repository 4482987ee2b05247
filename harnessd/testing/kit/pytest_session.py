"""The fakes of one pytest process, and what a failing test prints about its own."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, Self

import pytest

from harnessd.testing.kit.fakes import FakeFactory
from harnessd.testing.kit.telegram import FakeTelegram


class PytestFakes:
    """Registered as a plugin only once a test wants a fake, so that other runs gain no hook."""

    def __init__(self, factory: FakeFactory) -> None:
        self._factory = factory
        self._current: FakeTelegram | None = None

    @classmethod
    @contextmanager
    def attached(cls, config: pytest.Config) -> Iterator[Self]:
        with FakeFactory() as factory:
            fakes = cls(factory)
            config.pluginmanager.register(fakes)
            try:
                yield fakes
            finally:
                config.pluginmanager.unregister(fakes)

    @contextmanager
    def for_test(self, settings: dict[str, object]) -> Iterator[FakeTelegram]:
        with self._factory.fake(**settings) as self._current:
            try:
                yield self._current
            finally:
                self._current = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and self._current:
            report.sections.append(("Telegram", self._current.report()))
