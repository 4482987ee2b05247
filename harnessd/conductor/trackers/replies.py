"""The outbox: posts each reply once, however often the conductor or the service fails on the way."""

import time

import msgspec

from harnessd.conductor.trackers import wording
from harnessd.conductor.trackers.links import Link
from harnessd.service import log
from harnessd.sources.api.base import Reply
from harnessd.sources.api.http import ServiceError
from harnessd.store import Connection, Database, audit, outbox
from harnessd.store.outbox import Unsent
from harnessd.store.turns import Turn
from harnessd.waiting import backoff

_LEASE_SECONDS = 120
_PATIENCE_SECONDS = 600
_GIVE_UP_SECONDS = 7 * 24 * 3600


def enqueue(connection: Connection, turn: Turn, reply: Reply) -> None:
    outbox.add(connection, turn, reply.to, msgspec.json.encode(reply))


class Sender:
    def __init__(self, db: Database, link: Link) -> None:
        self._db = db
        self._link = link

    async def run(self) -> float | None:
        """Send what is due, and give the seconds until the next is."""
        while True:
            with self._db.read() as connection:
                unsent = outbox.soonest(connection, self._link.name, _PATIENCE_SECONDS)
            if unsent is None:
                return None
            if (wait := unsent.not_before - time.time()) > 0:
                return wait
            async with self._db.write() as connection:
                claimed = outbox.claim(connection, unsent, time.time() + _LEASE_SECONDS)
            if claimed and (pause := await self._attempt(unsent)):
                return pause

    async def _attempt(self, unsent: Unsent) -> float:
        """Gives the seconds for which the service asks to be left alone."""
        try:
            await self._post(unsent, msgspec.json.decode(unsent.reply, type=Reply))
        except ServiceError as error:
            await self._failed(unsent, error)
            return error.retry_after
        await self._close(unsent, "reply.posted")
        log.info("reply posted", **_fields(unsent))
        return 0

    async def _post(self, unsent: Unsent, reply: Reply) -> None:
        api = self._link.api_for(reply.to)
        if not (api and self._link.answers(reply.to)):
            raise ServiceError(
                f"[events.{unsent.source}] no longer has a token for that site", permanent=True
            )
        if not self._link.confirmed.is_set():
            await api.account()
        is_first = unsent.attempts == 0 and not self._link.may_be_answered(reply.to)
        if is_first or not await api.has_posted(reply):
            text = wording.postable(reply.text, unsent.source, api.longest_text)
            await api.post(msgspec.structs.replace(reply, text=text))

    async def _failed(self, unsent: Unsent, error: ServiceError) -> None:
        if time.time() - unsent.created_at > _GIVE_UP_SECONDS:
            log.error(f"a reply was given up after a week: {error}", **_fields(unsent))
            await self._close(unsent, "reply.abandoned")
            return
        delay = backoff(unsent.attempts + 1, 1, 3600 if error.permanent else 300, error)
        delay = max(delay, error.in_doubt)
        log.warning(f"a reply will be tried again: {error}", seconds=round(delay), **_fields(unsent))
        async with self._db.write() as connection:
            outbox.postpone(connection, unsent, time.time() + delay, str(error))

    async def _close(self, unsent: Unsent, action: str) -> None:
        async with self._db.write() as connection:
            outbox.remove(connection, unsent)
            audit.record(connection, action, **_fields(unsent))


def _fields(unsent: Unsent) -> dict[str, object]:
    return {
        "turn": unsent.turn_id,
        "event": unsent.event_id,
        "source": unsent.source,
        "subject": unsent.subject,
    }
