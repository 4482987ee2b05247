"""The pytest plugin. Every pytest run loads it, so it imports nothing until a test asks for a fake."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterator

    from harnessd.testing.kit import FakeTelegram
    from harnessd.testing.kit.pytest_session import PytestFakes


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "telegram_fake(**settings): keys of [telegram_fake] for the test's fake"
    )


@pytest.fixture(scope="session")
def _harnessd_fakes(pytestconfig: pytest.Config) -> Iterator[PytestFakes]:
    from harnessd.testing.kit.pytest_session import PytestFakes

    with PytestFakes.attached(pytestconfig) as fakes:
        yield fakes


@pytest.fixture
def telegram_fake_settings() -> dict[str, object]:
    """Keys of [telegram_fake]. Override it for many tests; the mark `telegram_fake` goes on top."""
    return {}


@pytest.fixture
def telegram_fake(
    request: pytest.FixtureRequest, telegram_fake_settings: dict[str, object], _harnessd_fakes: PytestFakes
) -> Iterator[FakeTelegram]:
    """A fake Telegram of this test's own. Point the bot at `.url`, then `.send`, `.tap` and `.expect`."""
    settings = dict(telegram_fake_settings)
    for mark in reversed(list(request.node.iter_markers("telegram_fake"))):
        settings |= mark.kwargs
    with _harnessd_fakes.for_test(settings) as telegram:
        yield telegram
