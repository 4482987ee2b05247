"""Creates and upgrades the database. Alembic is imported only when there is something to do."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

from sqlalchemy import URL, NullPool, create_engine

from harnessd.errors import ConfigError, StoreUnavailable, UsageError
from harnessd.shipped import SHIPPED
from harnessd.store import earlier_use, wal
from harnessd.store.sqlite_file import copy_database, drop_log, explained, read_only, table_names
from harnessd.store.whole_files import locked, whole_file

MIGRATIONS = SHIPPED / "migrations"
_OLDEST_SQLITE = (3, 35)  # for RETURNING


@cache
def check_sqlite() -> None:
    mend = "Use a Python whose SQLite is 3.35 or newer and has FTS5, such as Debian 12's or Ubuntu 22.04's"
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise ConfigError(f"this Python's SQLite, {sqlite3.sqlite_version}, is too old", mend)
    with closing(sqlite3.connect(":memory:")) as trial:
        try:
            trial.execute("CREATE VIRTUAL TABLE trial USING fts5(text)")
        except sqlite3.OperationalError:
            raise ConfigError("this Python's SQLite was built without FTS5", mend) from None


def known_revisions() -> list[str]:
    """Oldest first. Each file in migrations/versions starts with its revision."""
    return sorted(
        name[:4] for name in os.listdir(MIGRATIONS / "versions") if name[0].isdigit() and name.endswith(".py")
    )


def stored_revision(path: Path) -> str | None:
    """None for a database that is yet to be made, or has no tables. Raises for a lost one. Writes nothing."""
    check_sqlite()
    with explained(f"cannot open the database {path}"):
        if not path.exists():
            # Look again, since another daemon may have just made both the database and its mark.
            if (found := earlier_use.trace(path)) and not path.exists():
                raise earlier_use.lost(path, found)
            return None
        if path.stat().st_size == 0:
            raise ConfigError(f"{path} is empty, so its data is lost", earlier_use.MEND)
        with closing(read_only(path)) as connection:
            if not (tables := table_names(connection)):
                return None
            if "alembic_version" not in tables:
                mend = "Move it away, or set another state_dir"
                raise ConfigError(f"{path} is not a harnessd database", mend)
            (revision,) = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    if revision not in known_revisions():
        raise ConfigError(
            f"{path} was written by a newer harnessd (schema {revision}, not {known_revisions()[-1]})",
            "Upgrade harnessd, or restore a backup. The database was not changed",
        )
    return str(revision)


def migrate(path: Path, target: str | None = None) -> bool:
    """Bring the database to `target`, by default the newest. False means it was there already."""
    target = target or known_revisions()[-1]
    with explained(f"cannot open the database {path}"):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(path.parent):
            revision = stored_revision(path)
            if revision is None:
                if found := earlier_use.trace(path):
                    raise earlier_use.lost(path, found)
                _create(path, target)
            elif revision != target:
                copy_database(path, path.with_name(f"{path.name}.before-{target}"))
                _upgrade(path, target)
            earlier_use.mark(path)
    return revision != target


def start_afresh(path: Path) -> None:
    """Make a new database in the place of a lost one."""
    check_sqlite()
    with explained(f"cannot create the database {path}"):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(path.parent):
            if path.exists() and path.stat().st_size and stored_revision(path):
                mend = "To do without it, stop the daemons and move it away first"
                raise UsageError(f"there is a database at {path}", mend)
            _create(path, known_revisions()[-1])
            earlier_use.mark(path)


def _create(path: Path, target: str) -> None:
    """A new database appears whole, so an empty file is never one of our making."""
    with whole_file(path) as partial:
        _upgrade(partial, target)
        # Closing would do this too, but would say nothing of a full disk.
        with closing(sqlite3.connect(partial)) as alone:
            alone.execute(earlier_use.new_identity())
            alone.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        drop_log(path)


def migrate_elsewhere(path: Path) -> None:
    """Migrate in another process, as Alembic would add 15 MB to this one for good. `migrate` reports a failure."""
    if stored_revision(path) != known_revisions()[-1]:
        program = f"import pathlib, sys, {__name__} as m; m.migrate(pathlib.Path(sys.argv[1]))"
        subprocess.run([sys.executable, "-P", "-c", program, path], capture_output=True, check=False)


def _upgrade(path: Path, target: str) -> None:
    from alembic import command, config

    settings = config.Config()
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    # Foreign keys stay off here: with them on, rebuilding a table deletes the rows that refer to it.
    engine = create_engine(
        URL.create("sqlite", database=str(path)), poolclass=NullPool, connect_args={"isolation_level": None}
    )
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql(wal.NO_AUTOMATIC_CHECKPOINTS)
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        settings.attributes["connection"] = connection
        command.upgrade(settings, target)
        if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise StoreUnavailable(f"migrating {path} would break a reference, so nothing was changed")
