"""Runs the trackers' loops inside the conductor."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from harnessd.conductor.checkouts.service import Checkouts
from harnessd.conductor.engine.queue import Queue
from harnessd.conductor.trackers import replies
from harnessd.conductor.trackers.admission import Admission
from harnessd.conductor.trackers.checks import Watcher
from harnessd.conductor.trackers.links import Link, links_of
from harnessd.conductor.trackers.notices import Notices
from harnessd.conductor.trackers.origin import EventOrigin
from harnessd.conductor.trackers.polling import Poller
from harnessd.config import Config
from harnessd.errors import ConfigError, HarnessError, StoreUnavailable
from harnessd.service import log
from harnessd.service.http import CUT_OFF_SECONDS
from harnessd.store import Connection, Database, events, notices, outbox, watches
from harnessd.store.turns import Turn
from harnessd.text import counted
from harnessd.waiting import wait_at_most

if TYPE_CHECKING:
    from harnessd.conductor.trackers.chat_pulls import ChatPulls, ShowPatch

# A wake-up is lost if the receiver dies just after its commit.
_SWEEP_SECONDS = 30.0
_STORE_RETRY_SECONDS = 2.0
_CLEAN_UP_PAUSE_SECONDS = 0.5
_MOST_LISTED = 20


def prepare(config: Config) -> None:
    """Resolve the tokens, and check that rules name known task classes."""
    links_of(config)
    for number, rule in enumerate(config.events.rules, 1):
        if rule.task_class and rule.task_class not in config.models.classes:
            raise ConfigError(
                f"[events.rules #{number}] task_class: {rule.task_class!r} is not in [models.classes]",
                f"Add it there, or use one of: {', '.join(config.models.classes)}",
            )


class _Loop:
    """Repeats a step when woken, or after the seconds that the step gives."""

    def __init__(
        self,
        step: Callable[[], Awaitable[float | None]],
        woken: asyncio.Event | None = None,
        *,
        ignores_wakes: bool = False,
    ) -> None:
        self._step = step
        self._ignores_wakes = ignores_wakes
        self.woken = woken or asyncio.Event()

    async def run(self) -> None:
        while True:
            self.woken.clear()
            seconds = await self._guarded_step()
            if seconds and self._ignores_wakes:
                await asyncio.sleep(seconds)
            else:
                await wait_at_most(self.woken, min(seconds or _SWEEP_SECONDS, _SWEEP_SECONDS))

    async def _guarded_step(self) -> float | None:
        try:
            return await self._step()
        except StoreUnavailable as error:
            log.error(str(error))
            return _STORE_RETRY_SECONDS
        except Exception:
            log.exception("a tracker's step failed, and will be tried again")
            return _SWEEP_SECONDS


class Trackers:
    def __init__(
        self, config: Config, db: Database, queue: Queue, is_held: Callable[[Connection], object]
    ) -> None:
        """`is_held` says whether the engine is starting no turns."""
        self._db = db
        self._config = config
        self._links = links_of(config)
        self._checkouts = Checkouts(config, db)
        senders = {name: replies.Sender(db, link) for name, link in self._links.items()}
        self._admissions = {
            name: Admission(config, db, queue, link, self._wake_watchers, senders[name].woken.set)
            for name, link in self._links.items()
        }
        self._admitting = [
            _Loop(partial(link.attempt, "events are waiting", self._admissions[name].run, 60))
            for name, link in self._links.items()
        ]
        self._sending = [_Loop(sender.run, sender.woken) for sender in senders.values()]
        answering = [link for link in self._links.values() if link.settings.token]
        cap = config.events.max_turns_per_hour
        watchers = {
            link: Watcher(db, link, self._checkouts.conflicts, cap, self._wake_all) for link in answering
        }
        self._watching = [
            _Loop(partial(link.attempt, "checks cannot be read", watcher.run, 60))
            for link, watcher in watchers.items()
        ]
        self._noticing = [_Loop(Notices(db, link, is_held).run) for link in answering]
        db.on_commit += [loop.woken.set for loop in self._noticing]
        self._cleaning = _Loop(self._clean_up)
        for link in self._links.values():
            link.recall_account(db)
        self.origin = EventOrigin(config, db, self._links, self._checkouts, senders, self._turn_ended)

    def chat_pulls(self, show_patch: "ShowPatch") -> "ChatPulls":
        # Only a project with repositories needs it, so other configs start without.
        from harnessd.conductor.trackers.chat_pulls import ChatPulls

        return ChatPulls(self._config, self._db, self._links, self._checkouts.stores, show_patch)

    def wake(self) -> None:
        """There are new events."""
        for loop in (*self._admitting, self._cleaning):
            loop.woken.set()

    def busy(self) -> bool:
        with suppress(StoreUnavailable), self._db.read() as connection:
            polls = any(link.polls for link in self._links.values())
            answering = [name for name, link in self._links.items() if link.settings.token]
            due = any(
                notices.due(connection, name, 1) or watches.soonest(connection, name) for name in answering
            )
            return bool(polls or due or outbox.count(connection) or events.count_pending(connection))
        return True

    def status(self) -> list[str]:
        """A line for each thing that is stuck."""
        lines = [
            f"{name}: {work}: {why}"
            for name, link in self._links.items()
            for work, why in link.problems.items()
        ]
        with self._db.read() as connection:
            stuck, waiting = outbox.stuck(connection, _MOST_LISTED), outbox.count(connection)
        lines += map(replies.problem, stuck)
        if stuck and waiting > len(stuck):
            lines.append(
                f"outbox: {counted(waiting - len(stuck), 'more reply is', 'more replies are')} waiting"
            )
        return lines

    def replay(self, connection: Connection, event_id: int, participant: str) -> Turn:
        stored = events.get(connection, event_id)
        if stored is None:
            raise HarnessError(f"there is no event {event_id}", "See: harnessctl events")
        return self._admissions[stored.event.source].replay(connection, stored, participant)

    async def run(self) -> None:
        """Until cancelled."""
        # A restart often follows a mend, so waiting replies are tried again soon. Not at once: a request that
        # the restart cut off may still be under way at the service, and would be repeated.
        with suppress(StoreUnavailable):
            async with self._db.write() as connection:
                outbox.hasten(connection, time.time() + CUT_OFF_SECONDS)
        try:
            async with asyncio.TaskGroup() as group:
                for loop in (
                    *self._admitting,
                    *self._sending,
                    *self._watching,
                    *self._noticing,
                    self._cleaning,
                ):
                    group.create_task(loop.run())
                for link in self._links.values():
                    group.create_task(self._follow(link))
        finally:
            await asyncio.gather(*(link.api.http.aclose() for link in self._links.values() if link.api))

    async def _follow(self, link: Link) -> None:
        poller = Poller(self._db, link, self.wake)  # made first, as it notes when polling began
        await link.learn_account(self._db, self._wake_all)
        if link.polls:
            poll = partial(link.attempt, "polling fails", poller.run, link.settings.poll_seconds)
            await _Loop(poll, ignores_wakes=True).run()

    async def _clean_up(self) -> None:
        await self._checkouts.upkeep.run()
        await asyncio.sleep(_CLEAN_UP_PAUSE_SECONDS)  # so that a flood of events is not a flood of scans

    def _turn_ended(self) -> None:
        for loop in (*self._sending, *self._watching, self._cleaning):
            loop.woken.set()

    def _wake_watchers(self) -> None:
        for loop in self._watching:
            loop.woken.set()

    def _wake_all(self) -> None:
        for loop in (*self._admitting, *self._sending, *self._watching, *self._noticing):
            loop.woken.set()
