"""Whether the latest backup failed. It is kept in a file, since a damaged database is one of the causes."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harnessd.errors import HarnessError, UsageError

_NAME = "backup.status"
_RUNNING, _CUT_OFF = b"running", b"it was cut off"
_LONGEST_BYTES = 2000


def open_status(state_dir: Path) -> int:
    return os.open(state_dir / _NAME, os.O_RDWR | os.O_CREAT, 0o600)


@contextmanager
def recorded(status: int) -> Iterator[None]:
    """Around a backup; only one runs at a time. An earlier failure stands until this one has ended."""

    def write(text: bytes) -> None:
        os.pwrite(status, text, 0)
        os.ftruncate(status, len(text))

    try:
        fcntl.flock(status, fcntl.LOCK_EX)
        if (earlier := os.pread(status, _LONGEST_BYTES, 0)) == _RUNNING:
            earlier = _CUT_OFF
        write(earlier or _RUNNING)
        try:
            yield
        except (UsageError, KeyboardInterrupt):  # whoever typed the command knows
            write(earlier)
            raise
        except HarnessError as error:
            write(os.fsencode(str(error)))
            raise
        write(b"")
    finally:
        os.close(status)


def failure(state_dir: Path) -> str:
    """Why the latest backup failed, or nothing."""
    try:
        with (state_dir / _NAME).open("rb") as file:
            if (text := file.read(_LONGEST_BYTES)) == _RUNNING:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                text = os.pread(file.fileno(), _LONGEST_BYTES, 0).replace(_RUNNING, _CUT_OFF)
    except (FileNotFoundError, BlockingIOError):
        return ""
    return text.decode(errors="replace")
