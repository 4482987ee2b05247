"""Waits that the daemons' loops share."""

import asyncio
from contextlib import suppress


async def wait_at_most(event: asyncio.Event, seconds: float | None) -> None:
    """Until the event is set, or the time is up. None is no limit."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def backoff(failures: int, first: float, longest: float) -> float:
    """Seconds to wait after this many failures in a row: `first` after one, and then twice as long each time."""
    return min(first * 2.0 ** min(failures - 1, 20), longest)
