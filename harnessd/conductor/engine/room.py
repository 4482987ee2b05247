"""Turns wait while the disk is full, since their commands and checkouts would only fail."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harnessd.agent.runtime import LimitReached
from harnessd.conductor.engine.origin import Postponed, Skipped
from harnessd.errors import HarnessError, ModelError, StoreUnavailable

_LEAST_BYTES = 4 << 20
_LEAST_INODES = 100


@contextmanager
def needing_room(state_dir: Path) -> Iterator[None]:
    """Postpones the turn if the disk is full, or has filled by the time the block fails."""
    _require_room(state_dir)
    try:
        yield
    except (LimitReached, ModelError, Postponed, Skipped, StoreUnavailable):
        raise
    except (HarnessError, OSError):
        _require_room(state_dir)
        raise


def _require_room(state_dir: Path) -> None:
    disk = os.statvfs(state_dir)
    has_no_bytes = disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_BYTES
    if has_no_bytes or (disk.f_files and disk.f_favail < _LEAST_INODES):
        raise Postponed(os.strerror(errno.ENOSPC))
