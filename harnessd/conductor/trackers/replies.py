"""The outbox: posts each reply once, however often the conductor or the service fails on the way."""

import time

import msgspec

from harnessd.conductor.trackers import wording
from harnessd.conductor.trackers.links import Link, retry_seconds
from harnessd.service import log
from harnessd.sources.api.base import Reply
from harnessd.sources.api.http import ServiceError
from harnessd.store import Connection, Database, audit, outbox
from harnessd.store.outbox import Entry
from harnessd.store.turns import Turn

_LEASE_SECONDS = 120
_PATIENCE_SECONDS = 600
_GIVE_UP_SECONDS = 7 * 24 * 3600


def enqueue(connection: Connection, turn: Turn, reply: Reply) -> None:
    about = {"source": reply.to.source, "subject": reply.to.subject}
    outbox.add(connection, turn_id=turn.id, event_id=turn.event_id, reply=msgspec.json.encode(reply), **about)


class Sender:
    def __init__(self, db: Database, link: Link) -> None:
        self._db = db
        self._link = link

    async def run(self) -> float | None:
        """Send what is due, and give the seconds until the next is."""
        while True:
            with self._db.read() as connection:
                entry = outbox.soonest(connection, self._link.name, _PATIENCE_SECONDS)
            if entry is None:
                return None
            if (wait := entry.not_before - time.time()) > 0:
                return wait
            with self._db.write_blocking() as connection:
                claimed = outbox.claim(connection, entry, time.time() + _LEASE_SECONDS)
            if claimed and (pause := await self._attempt(entry)):
                return pause

    async def _attempt(self, entry: Entry) -> float:
        """Gives the seconds for which the service asks to be left alone."""
        try:
            await self._post(entry, msgspec.json.decode(entry.reply, type=Reply))
        except ServiceError as error:
            self._failed(entry, error)
            return error.retry_after
        self._close(entry, "reply.posted")
        log.info("reply posted", **_fields(entry))
        return 0

    async def _post(self, entry: Entry, reply: Reply) -> None:
        api = self._link.api_for(reply.to)
        if not (api and self._link.answers(reply.to)):
            raise ServiceError(f"[events.{entry.source}] no longer has a token for that site", permanent=True)
        if not self._link.confirmed.is_set():
            await api.account()
        if entry.attempts == 0 or not await api.has_posted(reply):
            text = wording.postable(reply.text, entry.source, api.longest_text)
            await api.post(msgspec.structs.replace(reply, text=text))

    def _failed(self, entry: Entry, error: ServiceError) -> None:
        if time.time() - entry.created_at > _GIVE_UP_SECONDS:
            log.error(f"a reply was given up after a week: {error}", **_fields(entry))
            self._close(entry, "reply.abandoned")
            return
        delay = retry_seconds(entry.attempts + 1, error, longest=3600 if error.permanent else 300)
        delay = max(delay, error.in_doubt)
        log.warning(f"a reply will be tried again: {error}", seconds=round(delay), **_fields(entry))
        with self._db.write_blocking() as connection:
            outbox.postpone(connection, entry, time.time() + delay, str(error))

    def _close(self, entry: Entry, action: str) -> None:
        with self._db.write_blocking() as connection:
            outbox.remove(connection, entry)
            audit.record(connection, action, **_fields(entry))


def _fields(entry: Entry) -> dict[str, object]:
    return {"turn": entry.turn_id, "event": entry.event_id, "source": entry.source, "subject": entry.subject}
