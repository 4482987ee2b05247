"""The Telegram fake's queries: compiled once, and run on one driver connection."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from sqlalchemy import (
    ClauseElement,
    LargeBinary,
    Table,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.expression import GenerativeSelect

from harnessd.store import wal
from harnessd.store.database import Database, compiled
from harnessd.store.schema.fake import calls, messages, records, updates

# Whole rows, in the order of their table's columns.
CallRow = tuple[int, float, int, str, int, int, int, str, bytes, bytes]
MessageRow = tuple[int, int, int, bytes]
UpdateRow = tuple[int, int, float, str, bytes]
RecordRow = tuple[str, str, float | None, bytes]

_PAGE_BYTES = 4 << 20
_ROWS_AT_ONCE = 16
# A checkpoint syncs, and a busy fake fills the default thousand pages many times a second.
_CHECKPOINT_PAGES = 8000
_FLUSH_PAGES = 1000


class CallFilter(NamedTuple):
    bot: int | None = None
    with_strays: bool = False  # also calls whose token named no bot
    chat_id: int | None = None
    refused: bool = False


class Dropped(NamedTuple):
    rows: int
    size: int


def _statement(build: Callable[..., ClauseElement]) -> Callable[..., str]:
    """Turns a function that builds a statement into one that gives its SQL."""
    return cache(lambda *shape: compiled(build(*shape)))


def _page(query: GenerativeSelect) -> ClauseElement:
    return query.limit(bindparam("limit")).offset(literal_column("0"))


def _matching(table: Table, *columns: str) -> list[Any]:
    return [table.c[column] == bindparam(column) for column in columns]


@cache
def _put(table: Table, rows: int = 1) -> str:
    single = str(insert(table).prefix_with("OR REPLACE").compile(dialect=sqlite.dialect()))
    return single + f", {single.partition(' VALUES ')[2]}" * (rows - 1)


@cache
def _blob_columns(table: Table) -> list[int]:
    return [index for index, column in enumerate(table.columns) if isinstance(column.type, LargeBinary)]


@cache
def _put_record() -> str:
    """Updates in place. Replacing a row would also rewrite the key's index on every commit."""
    new = sqlite.insert(records)
    changed = {"expires": new.excluded.expires, "body": new.excluded.body}
    return str(
        new.on_conflict_do_update(index_elements=["kind", "key"], set_=changed).compile(
            dialect=sqlite.dialect()
        )
    )


@_statement
def _remove(table: Table, *columns: str) -> ClauseElement:
    return delete(table).where(*_matching(table, *columns))


@_statement
def _remove_through(table: Table, column: str) -> ClauseElement:
    return delete(table).where(table.c[column] <= bindparam("last"))


@_statement
def _bodies(table: Table, *columns: str) -> ClauseElement:
    return select(table.c.body).where(*_matching(table, *columns))


@_statement
def _queued_updates() -> ClauseElement:
    return select(updates).where(*_matching(updates, "bot")).order_by(updates.c.update_id)


@_statement
def _older_messages() -> ClauseElement:
    older = select(messages.c.body).where(
        *_matching(messages, "chat"), messages.c.message_id < bindparam("before")
    )
    return _page(older.order_by(messages.c.message_id.desc()))


@_statement
def _oldest_sizes(table: Table) -> ClauseElement:
    (key,) = table.primary_key
    if table is calls:
        return select(key, func.length(calls.c.params) + func.length(calls.c.outcome)).order_by(key)
    return select(key, func.length(table.c.body)).order_by(key)


@_statement
def _timeline(by_bot: bool, with_strays: bool, by_chat: bool, refused: bool, newest: bool) -> ClauseElement:
    query = select(calls).where(calls.c.seq > bindparam("since"))
    if refused:
        query = query.where(calls.c.status != literal_column("200"))
    else:
        query = query.where(calls.c.method != literal_column("'getUpdates'"))
    if by_bot:
        # `bot + 0` keeps SQLite off the index on bot, so that it uses the far smaller index of refused calls.
        bot = calls.c.bot + literal_column("0") if refused else calls.c.bot
        query = query.where(bot.in_([bindparam("bot"), *([literal_column("0")] if with_strays else [])]))
    if by_chat:
        query = query.where(*_matching(calls, "chat_id"))
    return _page(query.order_by(calls.c.seq.desc() if newest else calls.c.seq))


def _flush_log(database: Path) -> None:
    with suppress(OSError), open(f"{database}-wal", "rb") as log:  # the checkpoint syncs it again anyway
        os.fdatasync(log)


class FakeStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection = database.raw()
        self._flushed_pages = 0
        self._flusher = Thread()

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.OperationalError as error:
            raise self._database.unavailable(error) from error
        if wal.holds(self._database.path, self._flushed_pages + _FLUSH_PAGES):
            self._tend_log()

    def record(self, kind: str, key: str) -> bytes | None:
        return self._body(_bodies(records, "kind", "key"), kind=kind, key=key)

    def records(self, kind: str) -> list[bytes]:
        return [body for (body,) in self._run(_bodies(records, "kind"), kind=kind)]

    def message(self, chat: int, message_id: int) -> bytes | None:
        return self._body(_bodies(messages, "chat", "message_id"), chat=chat, message_id=message_id)

    def messages_before(self, chat: int, before: int, limit: int) -> list[bytes]:
        """Newest first."""
        return [body for (body,) in self._run(_older_messages(), chat=chat, before=before, limit=limit)]

    def updates(self, bot: int) -> list[UpdateRow]:
        return self._run(_queued_updates(), bot=bot).fetchall()

    def calls(self, wanted: CallFilter, since: int, limit: int, newest: bool) -> tuple[list[CallRow], bool]:
        """A page in order of `seq`, and whether there are more calls beyond it."""
        by_bot, by_chat = wanted.bot is not None, wanted.chat_id is not None
        sql = _timeline(by_bot, wanted.with_strays, by_chat, wanted.refused, newest)
        cursor = self._run(sql, since=since, limit=limit + 1, bot=wanted.bot, chat_id=wanted.chat_id)
        page: list[CallRow] = []
        size, more = 0, False
        for row in cursor:
            if more := len(page) == limit or size > _PAGE_BYTES:
                break
            page.append(row)
            size += len(row[-2]) + len(row[-1])
        cursor.close()
        return page[::-1] if newest else page, more

    def add_calls(self, rows: list[CallRow]) -> None:
        self._put(calls, rows)

    def put_messages(self, rows: list[MessageRow]) -> None:
        self._put(messages, rows)

    def add_updates(self, rows: list[UpdateRow]) -> None:
        self._put(updates, rows)

    def put_records(self, rows: list[RecordRow]) -> None:
        self._connection.executemany(_put_record(), rows)

    def remove_message(self, row: int) -> None:
        self._run(_remove(messages, "id"), id=row)

    def remove_update(self, bot: int, update_id: int) -> None:
        self._run(_remove(updates, "bot", "update_id"), bot=bot, update_id=update_id)

    def remove_record(self, kind: str, key: str) -> None:
        self._run(_remove(records, "kind", "key"), kind=kind, key=key)

    def remove_expired(self, now: float) -> None:
        for table in (updates, records):
            self._run(_remove_through(table, "expires"), last=now)

    def remove_all(self) -> None:
        for table in (calls, messages, updates, records):
            self._run(_remove(table))

    def drop_oldest_calls(self, excess: Dropped) -> Dropped:
        return self._drop_oldest(calls, "seq", excess)

    def drop_oldest_messages(self, excess: Dropped) -> Dropped:
        return self._drop_oldest(messages, "id", excess)

    def _tend_log(self) -> None:
        """A checkpoint holds up every call while it syncs the log, so a thread syncs most of that beforehand."""
        if wal.holds(self._database.path, _CHECKPOINT_PAGES):
            self._database.checkpoint(_CHECKPOINT_PAGES)
            self._flushed_pages = 0
            return
        self._flushed_pages += _FLUSH_PAGES
        if not self._flusher.is_alive():
            self._flusher = Thread(target=_flush_log, args=(self._database.path,), daemon=True)
            self._flusher.start()

    def _drop_oldest(self, table: Table, column: str, excess: Dropped) -> Dropped:
        """Drop at least this many rows and this many bytes."""
        rows = size = last = 0
        cursor = self._run(_oldest_sizes(table))
        for key, length in cursor:
            rows, size, last = rows + 1, size + length, key
            if rows >= excess.rows and size >= excess.size:
                break
        cursor.close()
        self._run(_remove_through(table, column), last=last)
        return Dropped(rows, size)

    def _put(self, table: Table, rows: Sequence[tuple[object, ...]]) -> None:
        """One statement for many rows takes a fifth less time than `executemany`."""
        width = len(table.columns)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            values: list[Any] = [*chain.from_iterable(rows[start : start + _ROWS_AT_ONCE])]
            # The driver binds a bytearray at once, but for bytes it first searches for an adapter.
            for column in _blob_columns(table):
                values[column::width] = map(bytearray, values[column::width])
            self._connection.execute(_put(table, len(values) // width), values)

    def _body(self, sql: str, **values: object) -> bytes | None:
        rows = self._run(sql, **values).fetchall()
        return rows[0][0] if rows else None

    def _run(self, sql: str, **values: object) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)
