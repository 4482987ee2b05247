"""Checkpoints that no write can overlap.

Before 3.51.3, SQLite can lose committed pages when one connection starts the write-ahead log afresh while another
begins a checkpoint (sqlite.org/wal.html, "The WAL-Reset Bug"). Its automatic checkpoints run just after the write
lock is given up, and a FULL one goes on without that lock if it is busy. So ours are made by hand, while a second
connection holds the lock. The checkpoint of the last connection to close has the whole file to itself.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

NO_AUTOMATIC_CHECKPOINTS = "PRAGMA wal_autocheckpoint = 0"
_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24


def holds(database: Path, pages: int) -> bool:
    """Whether the log has this many pages. Its file is reused, and a frame counts if it has the header's salt."""
    try:
        # SQLite keeps no lock on this file, so closing it releases none.
        log = os.open(f"{database}-wal", os.O_RDONLY)
        try:
            header = os.pread(log, _HEADER_BYTES, 0)
            frame_bytes = _FRAME_HEADER_BYTES + int.from_bytes(header[8:12])
            frame = os.pread(log, _FRAME_HEADER_BYTES, _HEADER_BYTES + (pages - 1) * frame_bytes)
        finally:
            os.close(log)
    except OSError:
        return False
    return bool(frame) and frame[8:16] == header[16:24]


def checkpoint(connect: Callable[[], sqlite3.Connection]) -> None:
    """Never waits or fails: what is committed is safe in the log, and the next writer tries again."""
    with suppress(sqlite3.Error), closing(connect()) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with closing(connect()) as copier:
            copier.execute("PRAGMA wal_checkpoint(PASSIVE)")
