"""The receiver's writes: many deliveries in one transaction, on statements compiled once."""

import sqlite3
import time
from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy import bindparam, insert, select
from sqlalchemy.dialects import sqlite

from harnessd.errors import StoreUnavailable
from harnessd.store import audit
from harnessd.store.database import Database, compiled
from harnessd.store.event import Account, Decision, Event
from harnessd.store.event_keys import Keys
from harnessd.store.events import audience, columns
from harnessd.store.schema.audit import audit as audit_table
from harnessd.store.schema.events import accounts, engagements, events, pending_events, refusals, site_aliases

# A delivery may wait for the lock twice, behind another batch and in its own. Gitea gives up after 5 s.
_BUSY_MILLISECONDS = 2000

_ADD_EVENT, _ADD_AUDIT = (
    compiled(insert(table).values({c: bindparam(c.name) for c in table.c if c.name != "id"}))
    for table in (events, audit_table)
)
_ADD_PENDING = compiled(insert(pending_events))
_ADD_ALIAS = compiled(insert(site_aliases))
_ENGAGE = compiled(sqlite.insert(engagements).on_conflict_do_nothing())
_refused = sqlite.insert(refusals)
_COUNT_REFUSALS = compiled(
    _refused.on_conflict_do_update(
        set_={
            "cause": _refused.excluded.cause,
            "time": _refused.excluded.time,
            "deliveries": refusals.c.deliveries + _refused.excluded.deliveries,
        }
    )
)
_FIND_ACTION = compiled(select(events.c.action).where(events.c.id == bindparam("id")))
_FIND_ACCOUNT = compiled(
    select(accounts.c.login, accounts.c.user_id).filter_by(source=bindparam("source"), site=bindparam("site"))
)
_FIND_ALIAS = compiled(
    select(site_aliases.c.alias).filter_by(source=bindparam("source"), site=bindparam("site"))
)
_FIND_AUDIENCES = compiled(select(engagements.c.audience).filter_by(subject=bindparam("subject")))


class EventBatch:
    """The first statement begins a transaction. After a failure, every call fails up to the next `commit`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection = database.raw()
        self._connection.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
        self._cursor = self._connection.cursor()
        self._failure: StoreUnavailable | None = None
        self._keys = Keys(self._run)

    def find(self, keys: list[bytes]) -> tuple[int, str] | None:
        """The id and the action of the event that this one repeats."""
        if not self._connection.in_transaction:
            self._run("SELECT 1", {})  # brings the keys up to date
        if (event_id := self._keys.find(keys)) is None:
            return None
        row = self._run(_FIND_ACTION, {"id": event_id}).fetchone()
        return event_id, row[0] if row else "ignore"  # it may have been pruned

    def append(self, event: Event, decision: Decision, keys: list[bytes], *, pending: bool) -> int:
        event_id = self._run(_ADD_EVENT, columns(event, decision)).lastrowid or 0
        self._keys.add(keys, event_id)
        if pending:
            self._run(_ADD_PENDING, {"event_id": event_id, "source": event.source})
        return event_id

    def record(self, name: str, fields: Mapping[str, object]) -> None:
        self._run(_ADD_AUDIT, audit.row(name, **fields))

    def count_refusals(self, source: str, status: int, cause: str, deliveries: int) -> None:
        values = {"source": source, "status": status, "cause": cause, "deliveries": deliveries}
        self._run(_COUNT_REFUSALS, values | {"time": time.time()})

    def account(self, source: str, site: str) -> Account | None:
        row = self._run(_FIND_ACCOUNT, {"source": source, "site": site}).fetchone()
        return Account(*row) if row else None

    def alias(self, source: str, site: str, offered: str) -> str:
        """The name that a site goes by in webhooks. The first one seen is kept for good."""
        if row := self._run(_FIND_ALIAS, {"source": source, "site": site}).fetchone():
            return str(row[0])
        self._run(_ADD_ALIAS, {"source": source, "site": site, "alias": offered})
        return offered

    def is_engaged(self, event: Event) -> bool:
        audiences = self._run(_FIND_AUDIENCES, {"subject": event.subject}).fetchall()
        return ("public",) in audiences or (audience(event),) in audiences

    def engage(self, event: Event, event_id: int) -> None:
        self._run(_ENGAGE, {"subject": event.subject, "audience": audience(event), "since": event_id})

    def commit(self) -> None:
        """Returns once everything is on disk. Raises StoreUnavailable if nothing is."""
        try:
            if self._failure or self._connection.in_transaction:
                self._run("COMMIT", {})
                self._database.checkpoint()
        finally:
            self._failure = None

    def close(self) -> None:
        if not self._connection.in_transaction:
            with suppress(StoreUnavailable):
                self._keys.finish_moving()
                self.commit()
        self._connection.close()

    def _run(self, statement: str, values: Mapping[str, object]) -> sqlite3.Cursor:
        if self._failure:
            raise StoreUnavailable(self._failure.message)
        try:
            if not self._connection.in_transaction:
                self._cursor.execute("BEGIN IMMEDIATE")
                self._keys.catch_up()
            return self._cursor.execute(statement, values)
        except sqlite3.Error as error:
            self._failure = self._database.unavailable(error)
            self._keys = Keys(self._run)
            with suppress(sqlite3.Error):
                self._connection.rollback()
            raise self._failure from error
