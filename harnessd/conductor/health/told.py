"""What the operator has been told. It is kept in a file, since a damaged database is among the things to tell."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from harnessd.conductor.health.webhook import Alert

FILE_NAME = "alerts.json"
_ROOM_BYTES = 16_384


class Raised(msgspec.Struct):
    text: str
    is_relearnt: bool


class Told(msgspec.Struct):
    raised: dict[str, Raised] = {}  # by cause
    unsent: list[Alert] = []  # to the chats
    unposted: list[Alert] = []  # to the webhook

    @classmethod
    def load(cls, path: Path) -> Self:
        with suppress(OSError, ValueError):
            return msgspec.json.decode(path.read_bytes(), type=cls)
        return cls()

    def save(self, path: Path) -> None:
        """Overwrites the file in place, and keeps spare room in it, so that this works on a full disk too."""
        data = msgspec.json.encode(self)
        with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", 0) as file:
            file.write(data.ljust(max(len(data) + _ROOM_BYTES, os.fstat(file.fileno()).st_size)))
