"""The folder that holds a sandbox's /tmp, its home and the output that was cut.

It is on disk, not in memory, since builds unpack gigabytes there. Its user holds a lock on it, so a folder
that is not locked was left by a process that died.
"""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path

from harnessd.removal import remove_tree
from harnessd.sandbox.set_aside import finish_for_the_dead


class Scratch:
    def __init__(self, parent: Path) -> None:
        parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        parent.mkdir(mode=0o700, exist_ok=True)
        guard = lock(parent, fcntl.LOCK_SH)  # keeps a sweep from taking the folder before it is locked
        try:
            self.path = Path(tempfile.mkdtemp(dir=parent, prefix=""))
            self._lock = lock(self.path, fcntl.LOCK_EX)
        finally:
            os.close(guard)
        self.tmp, self.output = self.path / "tmp", self.path / "output"
        for folder in (self.tmp, self.tmp / "home", self.output):
            folder.mkdir(mode=0o700)

    def remove(self) -> None:
        try:
            remove_tree(self.path)
        finally:
            os.close(self._lock)
        sweep(self.path.parent)


def sweep(parent: Path) -> None:
    """Blocks. Finish for the sandboxes whose conductor died, and remove their folders."""
    left: dict[Path, int] = {}
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, lock(parent, fcntl.LOCK_EX))
        for path in parent.iterdir():
            with contextlib.suppress(OSError):
                left[path] = lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Under the parent's lock, or a sandbox that starts now would take a new path for the user's.
                finish_for_the_dead(path)
    for path, descriptor in left.items():
        remove_tree(path)
        os.close(descriptor)


def lock(path: Path, how: int) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
