"""A little room that is kept back. Even to read the database, SQLite has to make a file."""

import os
from contextlib import suppress
from pathlib import Path

_BYTES = 256 * 1024


def keep_or_release(state_dir: Path) -> None:
    """Call before opening the database. On a full disk it frees the room, and otherwise sets it aside."""
    path = state_dir / "reserve"
    with suppress(OSError):
        disk = os.statvfs(state_dir)
        free = disk.f_bavail * disk.f_frsize
        if free < _BYTES:
            path.unlink()
        elif free > 4 * _BYTES and not path.exists():
            path.touch(0o600)
            path.write_bytes(os.urandom(_BYTES))  # zeros would take no room on a disk that compresses
