"""Connections and transactions."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import ClauseElement, Connection, QueuePool, create_engine
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import OperationalError

from harnessd.errors import StoreUnavailable
from harnessd.store.migrate import migrate

BUSY_SECONDS = 4.0
_WAL_KEPT_BYTES = 64 * 1024 * 1024


class Database:
    """The shared SQLite file. Hold no transaction across an await or a network call."""

    def __init__(self, path: Path, *, synced: bool = True) -> None:
        self.path = path
        self.on_commit: list[Callable[[], object]] = []  # called after each write of this process
        self._synced = synced
        self._engine = create_engine(
            "sqlite://", creator=self.raw, poolclass=QueuePool, pool_use_lifo=True, hide_parameters=True
        )

    def raw(self) -> sqlite3.Connection:
        """A new driver connection for a hot path. The caller begins, commits and closes."""
        connection = sqlite3.connect(
            self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._synced else 'NORMAL'}")
        connection.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}")
        return connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Commits at the end of the block, or rolls back if it raises."""
        callbacks: list[Callable[[], object]] = []
        # IMMEDIATE, because a reader that turns writer fails at once instead of waiting its turn.
        with self._transaction("BEGIN IMMEDIATE") as connection:
            connection.info["after_commit"] = callbacks
            yield connection
        for callback in (*callbacks, *self.on_commit):
            callback()

    def unavailable(self, cause: BaseException | None) -> StoreUnavailable:
        return StoreUnavailable(f"the database {self.path} cannot be used: {cause}")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except OperationalError as error:
            raise self.unavailable(error.orig) from error


def compiled(statement: ClauseElement) -> str:
    """SQL with named parameters, for a `raw` connection."""
    return str(statement.compile(dialect=sqlite.dialect(paramstyle="named")))


def after_commit(connection: Connection, callback: Callable[[], object]) -> None:
    """Run `callback` once this write is on disk, and never if it is rolled back."""
    connection.info["after_commit"].append(callback)


def open_database(path: Path, *, synced: bool = True) -> Database:
    """Open the database, migrating it first if needed. Unsynced, it survives a crash but not a power cut."""
    migrate(path)
    return Database(path, synced=synced)
