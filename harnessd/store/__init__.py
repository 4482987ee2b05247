"""The schema and the queries. The only place with SQL."""

from sqlalchemy import Connection

from harnessd.store.database import Database, after_commit, open_database

__all__ = ["Connection", "Database", "after_commit", "open_database"]
