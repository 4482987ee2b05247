"""The running command's timeout, which stands still while anyone holds a pause."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator


class PausableTimeout:
    def __init__(self) -> None:
        self._timer: asyncio.Timeout | None = None
        self._pauses = 0
        self._left = 0.0

    @contextlib.asynccontextmanager
    async def running(self, seconds: float) -> AsyncIterator[None]:
        self._left = seconds
        async with asyncio.timeout(None if self._pauses else seconds) as self._timer:
            try:
                yield
            finally:
                self._timer = None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        now = asyncio.get_running_loop().time
        self._pauses += 1
        if self._timer and not self._timer.expired() and (deadline := self._timer.when()) is not None:
            self._left = deadline - now()
            self._timer.reschedule(None)
        try:
            yield
        finally:
            self._pauses -= 1
            if self._timer and not self._timer.expired() and not self._pauses:
                self._timer.reschedule(now() + self._left)
