"""Tells the operator of each problem once, and again when it has cleared."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import msgspec

from harnessd.conductor.health import webhook
from harnessd.conductor.health.problems import DATABASE, Health
from harnessd.conductor.health.webhook import Alert
from harnessd.config import Config, clean
from harnessd.errors import HarnessError
from harnessd.service import log
from harnessd.store.migrate import whole_file
from harnessd.text import one_line
from harnessd.waiting import wait_at_most

_LOOK_SECONDS = 60
_REST_SECONDS = 2
_INTEGRITY_SECONDS = 6 * 3600
# What comes back within this time must then stay away as long to count as cleared, or it would ring all night.
_FLAPPING_SECONDS = 1800
_MOST_UNPOSTED = 100
_LONGEST_TEXT = 500

Channel = Callable[[str], Awaitable[object]]


class _Told(msgspec.Struct):
    """Kept in a file, since a damaged database is among the things to tell. Without a disk, it is kept in memory."""

    raised: dict[str, str] = {}  # the text by cause
    unposted: list[Alert] = []


class Alerts:
    def __init__(self, config: Config, health: Health, channels: Sequence[Channel]) -> None:
        """The first of the `channels` that works takes a message to the operator's chats."""
        self._settings = config.alerts
        self._health = health
        self._channels = channels
        self._path = config.state_dir / "alerts.json"
        self._told = _Told()
        with suppress(OSError, ValueError):
            self._told = msgspec.json.decode(self._path.read_bytes(), type=_Told)
        self._saved = msgspec.json.encode(self._told)
        self._changing: dict[str, float] = {}  # by cause, since when it differs from what was told
        self._cleared_at: dict[str, float] = {}
        self._flapping: set[str] = set()
        self._post_at = 0.0
        self._woken = asyncio.Event()
        self._woken.set()

    def wake(self) -> None:
        self._woken.set()

    def busy(self) -> bool:
        return bool(self._changing.keys() - self._flapping) or self._woken.is_set()

    def status(self) -> list[str]:
        return [f"alerts: {len(self._told.raised)}; see: harnessctl health"] if self._told.raised else []

    async def run(self) -> None:
        integrity, began = self._health.integrity, time.monotonic()
        if DATABASE in self._told.raised:
            await integrity.look()
        while True:
            self._woken.clear()
            now = time.monotonic()
            if now > max(began + _LOOK_SECONDS, integrity.checked_at + _INTEGRITY_SECONDS):
                await integrity.look(_REST_SECONDS)
            await self.look(now)
            rest = min(_REST_SECONDS, self._settings.after_seconds)
            await asyncio.sleep(rest)
            await wait_at_most(self._woken, min(_LOOK_SECONDS, self._settings.after_seconds) - rest)

    async def look(self, now: float) -> None:
        present: dict[str, str] = {}
        for problem in self._health.problems():
            if problem.rings:
                present.setdefault(problem.cause, one_line(clean(problem.text), _LONGEST_TEXT))
        raised = self._told.raised
        # While the database cannot be read, the absence of another problem says nothing.
        gone = set() if DATABASE in present else raised.keys() - present.keys()
        differing = sorted(present.keys() - raised.keys() | gone)
        self._changing = {cause: self._changing.get(cause, now) for cause in differing}
        self._cleared_at = {
            cause: at for cause, at in self._cleared_at.items() if at > now - _FLAPPING_SECONDS
        }
        for cause in differing:
            hold = _FLAPPING_SECONDS if cause in self._flapping else self._settings.after_seconds
            if now - self._changing[cause] >= hold:
                await self._tell(cause, present.get(cause), now)
        if self._told.unposted and now >= self._post_at:
            await self._post(now)
        await self._save()

    async def _tell(self, cause: str, problem: str | None, now: float) -> None:
        if problem:
            self._told.raised[cause] = problem
            if cause in self._cleared_at:
                self._flapping.add(cause)
            alert = Alert(f"⚠️ Needs attention: {problem}", cause, "raised")
        else:
            self._cleared_at[cause] = now
            self._flapping.discard(cause)
            alert = Alert(f"✅ Cleared: {self._told.raised.pop(cause)}", cause, "cleared")
        del self._changing[cause]
        (log.error if problem else log.info)(alert.text, alert=alert.state)
        if self._settings.webhook:
            self._told.unposted = [*self._told.unposted, alert][-_MOST_UNPOSTED:]
        for channel in self._channels:
            try:
                await channel(alert.text)
                break
            except HarnessError as error:
                log.warning(f"cannot send an alert: {error}")

    async def _post(self, now: float) -> None:
        unposted = self._told.unposted
        try:
            while unposted:
                if self._settings.webhook:
                    await webhook.post(self._settings.webhook, unposted[0])
                del unposted[0]
        except HarnessError as error:
            log.warning(f"cannot post an alert, and will try again: {error}")
            self._post_at = now + min(_LOOK_SECONDS, 2 * self._settings.after_seconds)

    async def _save(self) -> None:
        def write() -> None:
            with whole_file(self._path) as partial:
                partial.write_bytes(data)

        if (data := msgspec.json.encode(self._told)) != self._saved:
            with suppress(OSError):
                await asyncio.to_thread(write)
                self._saved = data
