"""Waits that the daemons' loops share."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from harnessd.errors import HarnessError, RemoteError

T = TypeVar("T")


async def wait_at_most(event: asyncio.Event, seconds: float | None) -> None:
    """Until the event is set, or the time is up. None is no limit."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def backoff(failures: int, first: float = 0.25, longest: float = 8, error: Exception | None = None) -> float:
    """Seconds to wait after this many failures in a row: `first`, doubled each time, or what the server asks."""
    asked = error.retry_after if isinstance(error, RemoteError) else 0
    return max(asked, min(first * 2.0 ** min(failures - 1, 20), longest))


async def retry(
    attempt: Callable[[], Awaitable[T]],
    *,
    when: Callable[[HarnessError], object] = lambda error: (
        isinstance(error, RemoteError) and not error.permanent
    ),
    tries: float = math.inf,
    seconds: float = math.inf,
    first: float = 0.25,
    longest: float = 8,
    on_wait: Callable[[HarnessError], object] = lambda error: None,
) -> T:
    """Wait and try again, until the attempt works or the next one would be past `tries` or `seconds`.

    The seconds count from the first failure, so that a long stream that breaks is tried again too.
    """
    deadline, failures = math.inf, 0
    while True:
        failures += 1
        try:
            return await attempt()
        except HarnessError as error:
            deadline = min(deadline, time.monotonic() + seconds)
            # The random share keeps callers that failed together from coming back together.
            wait = backoff(failures, first * random.uniform(1, 1.25), longest, error)
            if failures >= tries or time.monotonic() + wait > deadline or not when(error):
                raise
            on_wait(error)
        await asyncio.sleep(wait)
