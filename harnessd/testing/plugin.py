"""The pytest plugin. Every pytest run loads it, so it imports nothing until a test asks for a fake."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterator

    from harnessd.testing.kit import FakeTelegram
    from harnessd.testing.kit.pytest_session import PytestFakes


@pytest.fixture(scope="session")
def _harnessd_fakes(pytestconfig: pytest.Config) -> Iterator[PytestFakes]:
    from harnessd.testing.kit.pytest_session import PytestFakes

    with PytestFakes.attached(pytestconfig) as fakes:
        yield fakes


@pytest.fixture
def telegram_fake(_harnessd_fakes: PytestFakes) -> Iterator[FakeTelegram]:
    """A fake Telegram of this test's own. Point the bot at `.url`, then `.send`, `.tap` and `.expect`."""
    with _harnessd_fakes.for_test() as telegram:
        yield telegram
