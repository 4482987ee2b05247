"""A stored value that cannot be decoded. SQLite's own checks do not see it, as its page is sound."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from harnessd.errors import StoreUnavailable
from harnessd.store.migrate import RESTORE


class DamagedRow(StoreUnavailable):
    """Loops outlive it, and `health` reports it, as they do with a damaged page."""


@contextmanager
def decoding() -> Iterator[None]:
    try:
        yield
    except (ValueError, msgspec.DecodeError) as error:
        raise DamagedRow(f"a row of the database is damaged: {error}", RESTORE) from None


def load_json(text: str) -> Any:
    with decoding():
        return json.loads(text)
