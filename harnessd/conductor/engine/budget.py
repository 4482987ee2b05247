"""The limits of one turn."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from harnessd.agent.runtime import LimitReached
from harnessd.config.turn import Turn as Limits
from harnessd.store.turns import Turn


def check(limits: Limits, turn: Turn, spent_today: int) -> None:
    if turn.rounds >= limits.max_rounds:
        raise LimitReached(f"the round limit was reached ([turn] max_rounds = {limits.max_rounds})")
    if turn.tokens >= limits.max_tokens:
        raise LimitReached(f"the token limit was reached ([turn] max_tokens = {limits.max_tokens})")
    if turn.seconds >= limits.max_seconds:
        raise _out_of_time(limits)
    if reached := daily_limit(limits, spent_today):
        raise reached


def daily_limit(limits: Limits, spent_today: int) -> LimitReached | None:
    if spent_today < limits.max_tokens_per_day:
        return None
    return LimitReached(
        f"the daily token limit was reached ([turn] max_tokens_per_day = {limits.max_tokens_per_day})"
    )


class Clock:
    """A turn's working time, over all its attempts. It stands still while the turn waits."""

    def __init__(self, limits: Limits, seconds_before: float) -> None:
        self._limits = limits
        self._counted = seconds_before
        self._since = time.monotonic()
        self._waits = 0
        self._timeout: asyncio.Timeout | None = None

    @property
    def seconds(self) -> float:
        return self._counted + (0 if self._waits else time.monotonic() - self._since)

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """Interrupts the block, also in mid-request or mid-command, when the time is up."""
        try:
            async with asyncio.timeout(self._limits.max_seconds - self.seconds) as timeout:
                self._timeout = timeout
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise _out_of_time(self._limits) from None
        finally:
            self._timeout = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._count_wait(1)
        try:
            yield
        finally:
            self._count_wait(-1)

    def _count_wait(self, change: int) -> None:
        self._counted, self._since = self.seconds, time.monotonic()
        self._waits += change
        if self._timeout and not self._timeout.expired():
            deadline = asyncio.get_running_loop().time() + self._limits.max_seconds - self._counted
            self._timeout.reschedule(None if self._waits else deadline)


def _out_of_time(limits: Limits) -> LimitReached:
    return LimitReached(f"the time limit was reached ([turn] max_seconds = {limits.max_seconds:g})")
