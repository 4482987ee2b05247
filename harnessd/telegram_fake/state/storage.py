"""The working set in memory, written through to the database once in two passes of the event loop.

Handlers change objects in place and `save` them, never awaiting in between; whoever answers
waits for the commit. If a commit fails, memory is dropped and so returns to what is on disk.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Generic, TypeVar, cast

import msgspec

from harnessd.config.fake import TelegramFake
from harnessd.errors import StoreUnavailable
from harnessd.service import log
from harnessd.store.fake import CallFilter, CallRow, Dropped, FakeStore, MessageRow, UpdateRow
from harnessd.telegram_fake.state.records import Chat, Ledger, Post, Record
from harnessd.telegram_fake.wire.arguments import INT32_MAX

CACHED_RECORDS = 4096
CACHED_POSTS = 256
_BYTES_PER_PLACE = 4096
_HISTORY_PAGE = 500
_SWEEP_SECONDS = 60

Key = TypeVar("Key")
Item = TypeVar("Item")
R = TypeVar("R", bound=Record)
RecordKey = tuple[type[Record], int | str]
PostKey = tuple[int, int]
Callback = Callable[[StoreUnavailable | None], object]

_encode = msgspec.json.Encoder().encode


@cache
def _decoder(kind: type[Item]) -> "msgspec.json.Decoder[Item]":
    return msgspec.json.Decoder(kind)


class Cache(Generic[Key, Item]):
    """Keeps recently used items in two dicts. When `recent` fills, it replaces `_older`. None marks a removal."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.recent: dict[Key, Item | None] = {}
        self._older: dict[Key, Item | None] = {}
        self._extra_places = 0

    def weigh(self, body: bytes) -> bytes:
        """Count a large item as several, so that the cache's memory stays bounded."""
        self._extra_places += len(body) // _BYTES_PER_PLACE
        return body

    def fetch(self, key: Key, load: Callable[[], Item | None]) -> Item | None:
        if key in self.recent:
            return self.recent[key]
        item = self._older.pop(key, None) or load()
        if item is not None:
            self.recent[key] = item
        return item

    def age(self) -> None:
        if len(self.recent) + self._extra_places > self._capacity:
            self.recent, self._older, self._extra_places = {}, self.recent, 0

    def clear(self) -> None:
        self.recent, self._older = {}, {}


@dataclass(slots=True)
class Batch:
    """What one commit changes."""

    records: dict[RecordKey, Record | None] = field(default_factory=dict)
    posts: dict[int, Post] = field(default_factory=dict)
    removed_posts: list[Post] = field(default_factory=list)
    calls: list[CallRow] = field(default_factory=list)
    updates: list[UpdateRow] = field(default_factory=list)
    removed_updates: list[tuple[int, int]] = field(default_factory=list)
    callbacks: list[Callback] = field(default_factory=list)
    wiped: bool = False


class Storage:
    def __init__(self, store: FakeStore, settings: TelegramFake) -> None:
        self._store = store
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._records: Cache[RecordKey, Record] = Cache(CACHED_RECORDS)
        self._posts: Cache[PostKey, Post] = Cache(CACHED_POSTS)
        self._batch: Batch | None = None
        self._swept_at = 0.0
        self.on_commit: set[Callable[[Batch], None]] = set()
        self.on_rollback: list[Callable[[], None]] = []
        self.ledger = self._load(Ledger, "") or Ledger("")

    def get(self, kind: type[R], key: int | str) -> R | None:
        record = self._records.recent.get((kind, key))
        if record is None:
            record = self._records.fetch((kind, key), lambda: self._load(kind, key))
            if self._batch is None:
                self._records.age()
        return record  # type: ignore[return-value]

    def every(self, kind: type[R]) -> list[R]:
        self.commit()
        stored = map(_decoder(kind).decode, self._store.records(kind.__name__))
        return [cast(R, self._records.recent.get((kind, record.key)) or record) for record in stored]

    def save(self, record: Record) -> None:
        key = (type(record), record.key)
        self._records.recent[key] = (self._batch or self._begin()).records[key] = record

    def remove(self, record: Record) -> None:
        key = (type(record), record.key)
        self._records.recent[key] = self._begin().records[key] = None

    def save_ledger(self) -> None:
        self._begin()  # every commit writes the ledger, so starting a batch is enough

    def next_serial(self) -> int:
        if self._batch is None:
            self._begin()
        self.ledger.last_serial += 1
        return self.ledger.last_serial

    def post(self, chat: Chat, message_id: int) -> Post | None:
        def load() -> Post | None:
            body = self._store.message(chat.serial, message_id)
            return _decode_post(self._posts.weigh(body)) if body else None

        if self._batch is None:
            self._posts.age()
        return self._posts.fetch((chat.serial, message_id), load) if 0 < message_id <= INT32_MAX else None

    def history(self, chat: Chat, page: int = _HISTORY_PAGE) -> Iterator[Post]:
        """A chat's messages as committed, newest first."""
        self.commit()
        before = INT32_MAX
        while bodies := self._store.messages_before(chat.serial, before, page):
            for body in bodies:
                post = _decode_post(body)
                before = post.message.message_id
                yield post

    def save_post(self, post: Post) -> None:
        (self._batch or self._begin()).posts[post.row] = post
        self._posts.recent[post.chat, post.message.message_id] = post

    def remove_post(self, post: Post) -> None:
        batch = self._begin()
        batch.posts.pop(post.row, None)
        batch.removed_posts.append(post)
        self._posts.recent[post.chat, post.message.message_id] = None

    def add_call(self, row: CallRow) -> None:
        (self._batch or self._begin()).calls.append(row)

    def calls(self, wanted: CallFilter, since: int, limit: int, newest: bool) -> tuple[list[CallRow], bool]:
        self.commit()
        return self._store.calls(wanted, since, limit, newest)

    def updates(self, bot_id: int) -> list[UpdateRow]:
        return self._store.updates(bot_id)

    def add_update(self, row: UpdateRow) -> None:
        self._begin().updates.append(row)

    def remove_update(self, bot_id: int, update_id: int) -> None:
        self._begin().removed_updates.append((bot_id, update_id))

    def wipe(self, ledger: Ledger) -> None:
        """Empty everything at once, and go on from `ledger`."""
        self.commit()
        with self._store.writing():
            self._store.remove_all()
            self._store.put_records([(Ledger.__name__, "", None, _encode(ledger))])
        self._forget()
        self._begin().wiped = True

    def after_commit(self, callback: Callback) -> None:
        """Call back once all changes so far are in the database, or with the reason why they were lost."""
        if self._batch is None:
            callback(None)
        else:
            self._batch.callbacks.append(callback)

    async def committed(self) -> None:
        """Raises StoreUnavailable if the changes so far were lost."""
        outcome: asyncio.Future[StoreUnavailable | None] = self._loop.create_future()
        self.after_commit(lambda failure: None if outcome.done() else outcome.set_result(failure))
        if failure := await outcome:
            raise failure

    def commit(self) -> None:
        batch, self._batch = self._batch, None
        if batch is None:
            return
        try:
            self._write(batch)
        except Exception as error:
            self._roll_back(batch, error)
            return
        self._records.age()
        self._posts.age()
        for callback in batch.callbacks:
            callback(None)
        for listener in tuple(self.on_commit):
            listener(batch)

    def _begin(self) -> Batch:
        if self._batch is None:
            self._batch = Batch()
            # One pass later, since clients that were just answered are about to call again, and can share the commit.
            self._loop.call_soon(self._loop.call_soon, self.commit)
        return self._batch

    def _load(self, kind: type[R], key: int | str) -> R | None:
        body = self._store.record(kind.__name__, str(key))
        return _decoder(kind).decode(self._records.weigh(body)) if body else None

    def _write(self, batch: Batch) -> None:
        store, ledger = self._store, self.ledger
        with store.writing():
            store.add_calls(batch.calls)
            ledger.kept_calls += len(batch.calls)
            ledger.call_bytes += sum([len(row[-2]) + len(row[-1]) for row in batch.calls])
            self._write_posts(batch)
            store.add_updates(batch.updates)
            for bot_id, update_id in batch.removed_updates:
                store.remove_update(bot_id, update_id)
            self._apply_retention()
            rows = [(Ledger.__name__, "", ledger.expires, _encode(ledger))]
            for (kind, key), record in batch.records.items():
                if record is None:
                    store.remove_record(kind.__name__, str(key))
                else:
                    body = self._records.weigh(_encode(record))
                    rows.append((kind.__name__, str(key), record.expires, body))
            store.put_records(rows)

    def _write_posts(self, batch: Batch) -> None:
        ledger = self.ledger
        rows: list[MessageRow] = []
        added = growth = 0
        for post in batch.posts.values():
            body = _encode(post)
            if len(body) >= _BYTES_PER_PLACE:
                self._posts.weigh(body)
            added += not post.size
            growth += len(body) - post.size
            post.size = len(body)
            rows.append((post.row, post.chat, post.message.message_id, body))
        ledger.kept_posts += added
        ledger.post_bytes += growth
        self._store.put_messages(rows)
        for post in batch.removed_posts:
            ledger.kept_posts -= bool(post.size)
            ledger.post_bytes -= post.size
            self._store.remove_message(post.row)

    def _apply_retention(self) -> None:
        ledger, settings = self.ledger, self._settings
        most_bytes = settings.keep_megabytes << 20
        if excess := _excess(ledger.kept_calls, settings.keep_calls, ledger.call_bytes, most_bytes):
            dropped = self._store.drop_oldest_calls(excess)
            ledger.kept_calls -= dropped.rows
            ledger.call_bytes -= dropped.size
        if excess := _excess(ledger.kept_posts, settings.keep_messages, ledger.post_bytes, most_bytes):
            dropped = self._store.drop_oldest_messages(excess)
            ledger.kept_posts -= dropped.rows
            ledger.post_bytes -= dropped.size
            self._posts.clear()
        if time.monotonic() - self._swept_at > _SWEEP_SECONDS:
            self._swept_at = time.monotonic()
            self._store.remove_expired(time.time() + ledger.clock_offset)

    def _roll_back(self, batch: Batch, error: Exception) -> None:
        if isinstance(error, StoreUnavailable):
            log.error(f"changes were refused: {error}")
        else:
            log.exception("a commit failed")
        for callback in batch.callbacks:
            callback(StoreUnavailable(str(error)))
        self._forget()

    def _forget(self) -> None:
        self._records.clear()
        self._posts.clear()
        self.ledger = self._load(Ledger, "") or Ledger("")
        for listener in self.on_rollback:
            listener()


def _decode_post(body: bytes) -> Post:
    post: Post = _decoder(Post).decode(body)
    post.size = len(body)
    return post


def _excess(rows: int, most_rows: int, size: int, most_bytes: int) -> Dropped | None:
    """How much retention must drop. It drops 0.1% extra, so that the next commits need not delete."""
    if rows <= most_rows and size <= most_bytes:
        return None
    return Dropped(rows - most_rows + most_rows // 1000, size - most_bytes + most_bytes // 1000)
