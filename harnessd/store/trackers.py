"""Queries on poll cursors, intake marks, checkouts and the agent's pull requests."""

from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Table, delete, func, select
from sqlalchemy.dialects.sqlite import insert

from harnessd.store import rows
from harnessd.store.schema.trackers import checkouts, issue_marks, known_repos, own_pulls, poll_cursors


@dataclass(frozen=True)
class Cursor:
    source: str
    site: str
    began_at: float
    polled_at: float


@dataclass(frozen=True)
class Mark:
    subject: str
    updated_at: float
    journal: int
    intake_journal: int | None


@dataclass(frozen=True)
class Checkout:
    subject: str
    turn_id: int
    start: str
    branch: str
    base: str
    remark: str = ""
    untrusted: bool = False


@dataclass(frozen=True)
class OwnPull:
    subject: str
    thread: str
    number: int
    branch: str
    base: str


def cursor(connection: Connection, source: str, site: str) -> Cursor | None:
    return rows.find(connection, Cursor, poll_cursors, source=source, site=site)


def set_cursor(connection: Connection, value: Cursor) -> None:
    _put(connection, poll_cursors, asdict(value))


def repos(connection: Connection, source: str, site: str) -> list[str]:
    return list(connection.scalars(select(known_repos.c.repo).filter_by(source=source, site=site)))


def add_repo(connection: Connection, source: str, site: str, repo: str) -> None:
    connection.execute(
        insert(known_repos).values(source=source, site=site, repo=repo).on_conflict_do_nothing()
    )


def mark(connection: Connection, subject: str) -> Mark | None:
    return rows.find(connection, Mark, issue_marks, subject=subject)


def advance_mark(connection: Connection, value: Mark) -> None:
    """Events come out of order, so a mark never moves back."""
    further = {
        "updated_at": func.max(issue_marks.c.updated_at, value.updated_at),
        "journal": func.max(issue_marks.c.journal, value.journal),
    }
    if value.intake_journal is not None:
        further["intake_journal"] = func.max(
            func.coalesce(issue_marks.c.intake_journal, 0), value.intake_journal
        )
    connection.execute(insert(issue_marks).values(asdict(value)).on_conflict_do_update(set_=further))


def checkout(connection: Connection, subject: str) -> Checkout | None:
    return rows.find(connection, Checkout, checkouts, subject=subject)


def subjects_checked_out(connection: Connection) -> list[str]:
    return list(connection.scalars(select(checkouts.c.subject)))


def set_checkout(connection: Connection, value: Checkout) -> None:
    _put(connection, checkouts, asdict(value))


def drop_checkout(connection: Connection, subject: str) -> None:
    connection.execute(delete(checkouts).filter_by(subject=subject))


def own_pull(connection: Connection, subject: str) -> OwnPull | None:
    return rows.find(connection, OwnPull, own_pulls, subject=subject)


def newest_pull(connection: Connection, thread: str) -> OwnPull | None:
    query = select(own_pulls).filter_by(thread=thread).order_by(own_pulls.c.number.desc())
    return rows.first(connection, OwnPull, query.limit(1))


def set_own_pull(connection: Connection, value: OwnPull) -> None:
    _put(connection, own_pulls, asdict(value))


def _put(connection: Connection, table: Table, values: dict[str, Any]) -> None:
    connection.execute(insert(table).values(values).on_conflict_do_update(set_=values))
