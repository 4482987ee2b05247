"""The package caches, which last from turn to turn. Those used longest ago go when they take too much room."""

import contextlib
import fcntl
import hashlib
import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path

from harnessd.agent.sandbox import HOME, Extras, Mount
from harnessd.removal import remove_tree
from harnessd.sandbox.scratch import lock

# Folders of the home that hold only what was downloaded or built, and no settings.
_FOLDERS = (
    *(".cache", ".npm", ".yarn/berry/cache", ".local/share/pnpm/store", ".cargo/registry", ".cargo/git"),
    *("go/pkg/mod", ".m2/repository", ".gradle/caches", ".gradle/wrapper"),
)
# No hard link leads from one mount to another. So pnpm would keep its store in the project, and uv would warn.
_WITHOUT_HARD_LINKS = {"pnpm_config_store_dir": f"{HOME}/.local/share/pnpm/store", "UV_LINK_MODE": "copy"}
_MOST_BYTES = 20 << 30
_UNUSED_SECONDS = 30 * 24 * 3600
_TRIM_EVERY_SECONDS = 600
_TRIMMED = ".trimmed"
_DISCARDED = ".discarded-"


class Cache:
    """The caches of the turns that have this key. Until `release`, a lock keeps `trim` from removing them."""

    def __init__(self, parent: Path, key: str) -> None:
        self._folder = parent / hashlib.sha256(os.fsencode(key)).hexdigest()[:16]
        parent.mkdir(mode=0o700, exist_ok=True)
        guard = lock(parent, fcntl.LOCK_SH)  # keeps `trim` from taking the folder before it is locked
        try:
            self._folder.mkdir(exist_ok=True)
            self._folder.touch()  # its time says when it was last used
            self._lock = lock(self._folder, fcntl.LOCK_SH)
        finally:
            os.close(guard)

    def extras(self) -> Extras:
        # Side by side, so that a command cannot replace one with a link for the next sandbox to follow.
        sources = {name: self._folder / name.lstrip(".").replace("/", "-") for name in _FOLDERS}
        for source in sources.values():
            source.mkdir(parents=True, exist_ok=True)
        mounts = [Mount(source, f"{HOME}/{name}", "write") for name, source in sources.items()]
        return Extras(_WITHOUT_HARD_LINKS, mounts=mounts)

    def release(self) -> None:
        os.close(self._lock)


def trim_if_due(parent: Path) -> None:
    """For a thread, since measuring many files takes seconds."""
    stamp = parent / _TRIMMED
    with contextlib.suppress(OSError):  # the operator may delete the caches at any time
        if not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > _TRIM_EVERY_SECONDS:
            stamp.touch()
            trim(parent, min(_MOST_BYTES, shutil.disk_usage(parent).total // 10))


def trim(parent: Path, most_bytes: int) -> None:
    """Keep the caches that were used last, as far as they fit, and any that a turn is using."""
    sizes = _sizes(parent)
    room = most_bytes
    for folder in sorted(sizes, key=os.path.getmtime, reverse=True):
        if sizes[folder] <= room and time.time() - folder.stat().st_mtime < _UNUSED_SECONDS:
            room -= sizes[folder]
        else:
            _discard(folder)
    for folder in parent.glob(f"{_DISCARDED}*"):
        remove_tree(folder)


def _sizes(parent: Path) -> dict[Path, int]:
    command = ["/usr/bin/du", "-k", "-d", "1", "."]
    lines = subprocess.run(command, cwd=parent, env={}, capture_output=True, check=False).stdout
    rows = (line.split("\t./") for line in os.fsdecode(lines).splitlines() if "\t./" in line)
    return {parent / name: int(size) * 1024 for size, name in rows if not name.startswith(_DISCARDED)}


def _discard(folder: Path) -> None:
    """By rename, so that no turn is ever given half a cache."""
    with contextlib.suppress(BlockingIOError), contextlib.ExitStack() as locks:
        locks.callback(os.close, lock(folder.parent, fcntl.LOCK_EX))
        locks.callback(os.close, lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
        folder.rename(folder.with_name(_DISCARDED + secrets.token_hex(8)))
