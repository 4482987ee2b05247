"""Leases that end with their process.

A worker holds a kernel lock on one byte of a file, at an offset that is its id. A turn's lease stands
while that lock does, so a killed worker's turns resume at once and a slow worker never loses its own.
"""

import fcntl
import os
import secrets
from pathlib import Path


class Worker:
    """One for each process: closing any descriptor of the file would drop the lock."""

    def __init__(self, state_dir: Path) -> None:
        self.id = secrets.randbits(52)
        self._file = os.open(state_dir / "workers.lock", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self.id)

    def is_other_alive(self, worker_id: int) -> bool:
        if worker_id == self.id:
            return False
        try:
            fcntl.lockf(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, worker_id)
        except (BlockingIOError, PermissionError):
            return True
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, worker_id)
        return False
