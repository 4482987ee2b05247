"""Removes old history, a short transaction at a time, so that the daemons can go on beside it.

What is needed to recognise duplicates is kept: the hashes of deliveries, how far each Redmine issue was read,
events that the next poll may find again, and each event that started a turn, without its text.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import msgspec
from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Table,
    and_,
    bindparam,
    delete,
    exists,
    func,
    select,
    update,
)

from harnessd.store import audit, checkouts, event_detail, rows, search
from harnessd.store.checkouts import Checkout
from harnessd.store.database import Database, after_commit
from harnessd.store.events import PRUNED
from harnessd.store.schema.audit import audit as audit_table
from harnessd.store.schema.conductor import chats, conversations, entries, members, sent_files, tasks, turns
from harnessd.store.schema.events import event_outcomes, events, pending_events
from harnessd.store.schema.schedules import schedules
from harnessd.store.schema.trackers import checkouts as checkouts_table
from harnessd.store.schema.trackers import notices, outbox, poll_cursors
from harnessd.store.turns import UNFINISHED

_BATCH = 500
# Events this close to the last poll are kept. It covers the polls' overlap and a service's clock error.
_POLL_MARGIN_SECONDS = 3600

Condition = ColumnElement[bool]
Remover = Callable[[Connection, Sequence[int]], object]


class Leftovers(NamedTuple):
    """What the disk holds for the history that is old."""

    folders: set[str]  # of the conversations that go
    sessions: set[str]
    wanted: set[str]  # the folders and sessions that stay; a schedule shares the folder of its chat
    checkouts: list[Checkout]
    busy_since: float  # when the oldest unfinished turn was queued


def leftovers(connection: Connection, before: float) -> Leftovers:
    goes = _is_old_conversation(before)
    going = connection.execute(select(conversations.c.folder, conversations.c.session_id).where(goes)).all()
    staying = select(conversations.c.folder, conversations.c.session_id).where(goes.is_not(True))
    in_use = select(conversations.c.key).where(conversations.c.key.is_not(None), goes.is_not(True))
    idle = select(checkouts_table).where(
        checkouts_table.c.used_at < before, checkouts_table.c.subject.not_in(in_use)
    )
    oldest = select(func.min(turns.c.created_at)).where(turns.c.state.in_(UNFINISHED))
    return Leftovers(
        {folder for folder, _ in going},
        {session for _, session in going},
        {name for row in connection.execute(staying) for name in row},
        rows.many(connection, Checkout, idle),
        connection.scalar(oldest) or math.inf,
    )


def old_reports(connection: Connection, before: float) -> Sequence[str]:
    return connection.scalars(select(turns.c.report).where(_is_old_turn(before), turns.c.report != "")).all()


def kept_since(connection: Connection, session_id: str, before: float) -> float:
    """No turn of this session that stays was queued before this time."""
    stays = (turns.c.session_id == session_id, _is_old_turn(before).is_not(True))
    return min(before, connection.scalar(select(func.min(turns.c.created_at)).where(*stays)) or before)


def chat_audiences(connection: Connection) -> dict[str, set[str]]:
    """The members of each group, with its topics, and of each participant's chats, by the name of their readers."""
    found: dict[str, set[str]] = {}
    query = select(chats.c.id, chats.c.key, chats.c.parent_id, members.c.participant).join(members)
    for chat_id, key, parent_id, member in connection.execute(query):
        is_own = key.startswith(("own:", "room:"))
        found.setdefault(f"own:{member}" if is_own else f"group:{parent_id or chat_id}", set()).add(member)
    return found


def repositories(connection: Connection) -> set[tuple[str, str, str]]:
    """The source, the name and the subjects' prefix of each repository in which a turn was ever started."""
    query = select(events.c.source, events.c.repo, event_outcomes.c.subject).join(event_outcomes)
    query = query.where(event_outcomes.c.turn_id.is_not(None), events.c.repo.is_not(None)).distinct()
    return {(source, repo, subject.partition("#")[0]) for source, repo, subject in connection.execute(query)}


def forget_checkout(connection: Connection, checkout: Checkout) -> None:
    checkouts.drop(connection, checkout.subject)
    audit.record(connection, "checkout.removed", subject=checkout.subject)


def count(database: Database, before: float) -> dict[str, int]:
    """What `prune` would remove."""
    with database.read() as connection:
        return {
            name: connection.scalar(select(func.count()).select_from(table).where(condition)) or 0
            for name, (table, condition) in _old(before).items()
        }


def prune(database: Database, before: float, reports_dir: Path) -> dict[str, int]:
    """Remove what was over by that time, and count it."""
    with database.write_blocking() as connection:
        # Recorded first, so that the audit log keeps its highest id and SQLite never reuses one.
        audit.record(connection, "history.pruned", before=before)
    removers: dict[Table, Remover] = {turns: partial(_remove_turns, reports_dir), events: _remove_events}
    counts = {
        name: sum(_in_batches(database, table, condition, removers.get(table, partial(_remove, table))))
        for name, (table, condition) in _old(before).items()
    }
    _compact_indexes(database)
    database.checkpoint(1)
    return counts


def _compact_indexes(database: Database) -> None:
    for listing in get_args(search.Listing):
        has_more = True
        while has_more:
            with database.write_blocking() as connection:
                began = time.monotonic()
                has_more = search.compact(connection, listing)
            time.sleep(time.monotonic() - began)


def _old(before: float) -> dict[str, tuple[Table, Condition]]:
    return {
        "turns": (turns, _is_old_turn(before)),
        "events": (events, _is_old_event(before)),
        "chat entries": (
            entries,
            (entries.c.time < before) & _no_turn_stays(entries.c.turn_id, "id", before),
        ),
        "sent files": (
            sent_files,
            (sent_files.c.time < before) & _no_turn_stays(sent_files.c.turn_id, "id", before),
        ),
        "conversations": (conversations, _is_old_conversation(before)),
        "audit entries": (audit_table, audit_table.c.time < before),
    }


def _is_old_conversation(before: float) -> Condition:
    """An old conversation that has ended, or that belongs to no chat or schedule. A subject can always begin anew."""
    scheduled = select(schedules.c.conversation_id).where(schedules.c.conversation_id.is_not(None))
    return (
        (
            conversations.c.key.is_(None)
            | (conversations.c.chat_id.is_(None) & conversations.c.id.not_in(scheduled))
        )
        & (conversations.c.created_at < before)
        & _no_turn_stays(conversations.c.id, "conversation_id", before)
    )


def _is_old_turn(before: float) -> Condition:
    """A turn is kept while its conversation has unfinished work, or its reply is still to be posted."""
    other = turns.alias("other")
    return (
        (turns.c.finished_at < before)
        & turns.c.conversation_id.not_in(select(other.c.conversation_id).where(other.c.state.in_(UNFINISHED)))
        & turns.c.conversation_id.not_in(select(tasks.c.conversation_id).where(tasks.c.state == "running"))
        & turns.c.id.not_in(select(outbox.c.turn_id))
        & turns.c.id.not_in(select(notices.c.turn_id))
    )


def _no_turn_stays(column: Column[int], turn_column: str, before: float) -> Condition:
    return ~exists().where(turns.c[turn_column] == column, _is_old_turn(before).is_not(True))


def _is_old_event(before: float) -> Condition:
    may_be_polled = exists().where(
        poll_cursors.c.source == events.c.source,
        events.c.received_at >= poll_cursors.c.polled_at - _POLL_MARGIN_SECONDS,
    )
    return and_(
        events.c.received_at < before,
        events.c.reason != PRUNED,
        ~exists().where(pending_events.c.event_id == events.c.id),
        ~may_be_polled,
        _no_turn_stays(events.c.id, "event_id", before),
    )


def _in_batches(database: Database, table: Table, condition: Condition, remove: Remover) -> Iterator[int]:
    found = select(table.c.id).where(condition).order_by(table.c.id)
    after, free_until = 0, 0.0
    while True:
        # The search may be long, so it is done without the write lock, and its result checked again.
        with database.read() as connection:
            ids = connection.scalars(found.where(table.c.id > after).limit(_BATCH)).all()
        if not ids:
            return
        after = ids[-1]
        # SQLite keeps no queue of writers: those that wait get in only if the lock is free as long as it was held.
        time.sleep(max(0, free_until - time.monotonic()))
        with database.write_blocking() as connection:
            began = time.monotonic()
            ids = connection.scalars(found.where(table.c.id.between(ids[0], after))).all()
            remove(connection, ids)
        free_until = 2 * time.monotonic() - began
        yield len(ids)


def _remove(table: Table, connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(delete(table).where(rows.is_among(table.c.id, ids)))


def _remove_turns(reports_dir: Path, connection: Connection, ids: Sequence[int]) -> None:
    for name in connection.scalars(
        select(turns.c.report).where(rows.is_among(turns.c.id, ids), turns.c.report != "")
    ):
        after_commit(connection, partial((reports_dir / name).unlink, missing_ok=True))
    _remove(turns, connection, ids)


def _remove_events(connection: Connection, ids: Sequence[int]) -> None:
    answered = select(events.c.id, events.c.detail).join(event_outcomes)
    traced = connection.execute(
        answered.where(rows.is_among(events.c.id, ids), event_outcomes.c.turn_id.is_not(None))
    ).all()
    if traces := [{"event": event_id, "trace": _trace(detail)} for event_id, detail in traced]:
        # The columns of the search index change in one statement, since each statement flushes it.
        is_traced = rows.is_among(events.c.id, [event_id for event_id, _ in traced])
        connection.execute(update(events).where(is_traced).values(title=None, actor=None, reason=PRUNED))
        shorten = update(events).where(events.c.id == bindparam("event")).values(detail=bindparam("trace"))
        connection.execute(shorten, traces)
    _remove(events, connection, list(set(ids) - {event_id for event_id, _ in traced}))


def _trace(detail: bytes) -> bytes:
    if not (event := event_detail.unpack(detail)):
        return b""
    # Marked as polled, so that duplicates are matched by the service's ids and not by the removed text.
    return event_detail.pack(
        msgspec.structs.replace(event.without_text(), title=None, fields={}, polled=True)
    )
