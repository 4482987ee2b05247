"""Tells a database that was lost from one that is yet to be made, and one database's backups from another's."""

import secrets
from contextlib import suppress
from pathlib import Path

from harnessd.errors import ConfigError
from harnessd.store.sqlite_file import RESTORE

MEND = f"{RESTORE}. To start afresh instead, run: harnessd migrate --afresh"
# Where SQLite's header keeps `PRAGMA application_id`, which every copy of a database inherits.
_IDENTITY = slice(68, 72)


def mark(path: Path) -> None:
    """The mark lies beside the database, since under systemd not every daemon sees the state's folders."""
    if not (made := path.with_name(f"{path.name}.made")).exists():
        with suppress(OSError):  # a full disk must not stop a daemon, and the next start tries again
            made.touch(0o600)


def trace(path: Path) -> Path | None:
    """A file that shows that there has been a database here. Earlier releases left no mark, so others count too."""
    beside = (f"{path.name}.{suffix}" for suffix in ("made", "before-*", "replaced-*"))
    patterns = (*beside, "workers.lock", "backups/harnessd-*.db")
    return next((found for pattern in patterns for found in path.parent.glob(pattern)), None)


def lost(path: Path, found: Path) -> ConfigError:
    return ConfigError(f"the database {path} is gone, though {found.name} shows that there was one", MEND)


def new_identity() -> str:
    """The statement that gives a new database its own. Those of earlier releases all have 0."""
    return f"PRAGMA application_id = {1 + secrets.randbelow(2**31 - 1)}"


def identity(backup: Path) -> bytes | None:
    """The same for all backups of one database. None if the file cannot be read."""
    with suppress(OSError), backup.open("rb") as file:
        return file.read(_IDENTITY.stop)[_IDENTITY]
    return None
