"""How the latest dated backup went. It is kept in files, since a damaged database is one of the causes."""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from harnessd.errors import HarnessError
from harnessd.store.sqlite_file import RESTORE
from harnessd.store.whole_files import whole_file

DATED = "harnessd-????????T????????????Z.db"
_NAME = "backup.status"
_MADE = "backup.made"
_RUNNING, _CUT_OFF = b"running", b"it was cut off"
_NO_ROOM = b"\0"  # a hole, which a new file can have even on a full disk
_LONGEST_BYTES = 2000


class Made(msgspec.Struct, frozen=True):
    """The latest dated backup that succeeded."""

    time: float = 0
    left_out: int = 0
    example: str = ""  # of what it left out


def note_made(state_dir: Path, left_out: Sequence[str]) -> None:
    # A backup to another disk is good even if the state's disk has no room for this.
    with suppress(OSError), whole_file(state_dir / _MADE) as partial:
        partial.write_bytes(msgspec.json.encode(Made(time.time(), len(left_out), "".join(left_out[:1]))))


def last_made(state_dir: Path) -> Made:
    with suppress(OSError, ValueError):
        return msgspec.json.decode((state_dir / _MADE).read_bytes(), type=Made)
    return Made()


def open_status(state_dir: Path) -> int:
    return os.open(state_dir / _NAME, os.O_RDWR | os.O_CREAT, 0o600)


@contextmanager
def recorded(status: int) -> Iterator[None]:
    """Around a dated backup; only one runs at a time. An earlier failure stands until this one has ended."""

    def write(text: bytes) -> None:
        try:
            # The file never shrinks, so that it has its block when the disk is full.
            os.pwrite(status, text[:_LONGEST_BYTES].ljust(_LONGEST_BYTES), 0)
        except OSError:
            os.ftruncate(status, 0 if text in (b"", _RUNNING) else len(_NO_ROOM))

    try:
        fcntl.flock(status, fcntl.LOCK_EX)
        if (earlier := _read(status)) == _RUNNING:
            earlier = _CUT_OFF
        write(earlier or _RUNNING)
        try:
            yield
        except KeyboardInterrupt:  # whoever typed the command knows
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
            if (text := _read(file.fileno())) == _RUNNING:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                text = _read(file.fileno()).replace(_RUNNING, _CUT_OFF)
    except (FileNotFoundError, BlockingIOError):
        return ""
    return text.decode(errors="replace")


def forget_damage(state_dir: Path) -> None:
    """After a restore, a failure that asks for one must not send the operator to restore again."""
    if RESTORE in failure(state_dir):
        (state_dir / _NAME).unlink()


def _read(status: int) -> bytes:
    return os.pread(status, _LONGEST_BYTES, 0).replace(_NO_ROOM, b"the disk was full").rstrip()
