"""What makes a delivery a duplicate.

Keys are hashes, so in a large index each new one would rewrite a page of its own at every commit. New keys
are therefore appended to a log and looked up in memory. Once there are many, they go to the index in order.

The row of `make bench K=events` with a million events stored is why: at that size a plain index takes four
times as long to write, which is about a tenth of a delivery's whole time.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Mapping

from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.dialects import sqlite

from harnessd.store.database import compiled
from harnessd.store.event import Event
from harnessd.store.schema.events import event_keys, new_event_keys

MOST_IN_MEMORY = 32_768
_KEY_BYTES = 12
# Keys moved to the index with each new event. An event adds two at most, so the move always finishes.
_MOVED_PER_EVENT = 3

_LOG = compiled(insert(new_event_keys))
_READ_LOG = compiled(
    select(new_event_keys).where(new_event_keys.c.event_id > bindparam("after")).order_by("event_id")
)
_CUT_LOG = compiled(delete(new_event_keys).where(new_event_keys.c.event_id <= bindparam("last")))
_INDEX = compiled(sqlite.insert(event_keys).on_conflict_do_nothing())
_FIND = compiled(select(event_keys.c.event_id).where(event_keys.c.key == bindparam("key")))


class Keys:
    """The log's keys, in memory. Make a new one after a rollback, which this copy would not reflect."""

    def __init__(self, run: Callable[[str, Mapping[str, object]], sqlite3.Cursor]) -> None:
        self._run = run
        self._new: dict[bytes, int] = {}
        self._last = 0  # the newest event in `_new`
        self._moving: list[bytes] = []  # on their way to the index
        self._moving_last = 0

    def catch_up(self) -> None:
        """Call at the start of each transaction, as another receiver may have added to the log."""
        for event_id, joined in self._run(_READ_LOG, {"after": self._last}):
            self._last = event_id
            for start in range(0, len(joined), _KEY_BYTES):
                self._new[joined[start : start + _KEY_BYTES]] = event_id

    def find(self, keys: list[bytes]) -> int | None:
        for key in keys:
            if key in self._new:
                return self._new[key]
            if row := self._run(_FIND, {"key": key}).fetchone():
                return int(row[0])
        return None

    def add(self, keys: list[bytes], event_id: int) -> None:
        self._run(_LOG, {"event_id": event_id, "hashes": b"".join(keys)})
        self._new |= dict.fromkeys(keys, event_id)
        self._last = event_id
        if self._moving:
            self._index_some()
        elif len(self._new) >= MOST_IN_MEMORY:
            self._moving, self._moving_last = sorted(self._new), event_id

    def finish_moving(self) -> None:
        """Call before stopping. Otherwise a receiver that often exits when idle might never finish a move."""
        while self._moving:
            self._index_some()

    def _index_some(self) -> None:
        for key in self._moving[-_MOVED_PER_EVENT:]:
            self._run(_INDEX, {"key": key, "event_id": self._new.pop(key)})
        del self._moving[-_MOVED_PER_EVENT:]
        if not self._moving:
            self._run(_CUT_LOG, {"last": self._moving_last})


def keys_of(event: Event) -> list[bytes]:
    """A delivery is a duplicate if either of these has been seen."""
    names = [f"{event.source} payload {event.digest} {event.kind}"]
    if event.delivery:
        names.append(f"{event.source} delivery {event.delivery}")
    return [hashlib.blake2s(name.encode(), digest_size=_KEY_BYTES).digest() for name in names]
