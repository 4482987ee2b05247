"""The pid file of `harnessd up`. A lock on it tells a running process from a number that was left behind."""

import fcntl
import os
import struct
from pathlib import Path
from typing import Self

from harnessd.errors import HarnessError

_FLOCK = struct.Struct("hhqqi4x")


class PidFile:
    def __init__(self, runtime_dir: Path) -> None:
        self.path = runtime_dir / "up.pid"

    def __enter__(self) -> Self:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:
            self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise HarnessError(
                    f"it is up already, as pid {self.holder()}", "Stop it with: harnessd down"
                ) from None
            if os.fstat(self._descriptor).st_nlink:  # with no link, its last holder has just removed it
                break
            os.close(self._descriptor)
        os.ftruncate(self._descriptor, 0)
        os.write(self._descriptor, b"%d\n" % os.getpid())
        return self

    def __exit__(self, *_: object) -> None:
        self.path.unlink(missing_ok=True)
        os.close(self._descriptor)

    def holder(self) -> int | None:
        """Not for the holder itself to call: closing any descriptor of the file would drop its lock."""
        try:
            with self.path.open("rb") as file:
                lock = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
        except FileNotFoundError:
            return None
        kind, *_, pid = _FLOCK.unpack(lock)
        return None if kind == fcntl.F_UNLCK else int(pid)
