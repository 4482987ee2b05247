"""Looks for damage in the database, which a query finds only if it happens to read that page."""

import asyncio
import math
import threading
import time
from pathlib import Path

from harnessd.store import health

_REST_FACTOR = 20  # so checks take a twentieth of one core at most, however often they are asked for


class Integrity:
    def __init__(self, path: Path) -> None:
        self.problem = ""
        self.checked_at = -math.inf
        self._path = path
        self._took = 0.0
        self._check: asyncio.Task[None] | None = None

    async def look(self, seconds: float | None = None) -> None:
        """Check, unless that was just done. After `seconds`, the check goes on without the caller."""
        if not self._check or (
            self._check.done() and time.monotonic() > self.checked_at + self._took * _REST_FACTOR
        ):
            self._check = asyncio.create_task(self._run())
        await asyncio.wait([self._check], timeout=seconds)

    async def _run(self) -> None:
        def timed() -> tuple[str, float]:
            began = time.thread_time()
            return health.damage(self._path, stop), time.thread_time() - began

        stop = threading.Event()
        try:
            self.problem, self._took = await asyncio.to_thread(timed)
            self.checked_at = time.monotonic()
        finally:
            stop.set()  # a daemon that stops would wait for the thread
