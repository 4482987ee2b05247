"""Turns rows into the records that the rest of the program uses. Fields are named as their columns."""

from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable, Table

R = TypeVar("R")


def many(connection: Connection, record: Callable[..., R], query: Executable, **values: Any) -> list[R]:
    return [record(**row) for row in connection.execute(query, values).mappings()]


def first(connection: Connection, record: Callable[..., R], query: Executable, **values: Any) -> R | None:
    row = connection.execute(query, values).mappings().first()
    return None if row is None else record(**row)


def insert(connection: Connection, record: Callable[..., R], table: Table, /, **values: Any) -> R:
    return record(**connection.execute(table.insert().returning(table), values).mappings().one())


def change(
    connection: Connection, record: Callable[..., R], table: Table, row_id: int, /, **values: Any
) -> R:
    query = table.update().where(table.c.id == row_id).returning(table)
    return record(**connection.execute(query, values).mappings().one())


def by_id(connection: Connection, record: Callable[..., R], table: Table, row_id: int) -> R:
    return record(**connection.execute(table.select().where(table.c.id == row_id)).mappings().one())
