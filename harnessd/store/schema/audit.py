"""The audit log."""

from sqlalchemy import Column, Float, Index, Integer, Table, Text

from harnessd.store.schema import metadata

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Float, nullable=False),
    Column("action", Text, nullable=False),
    Column("fields", Text, nullable=False),
    Index("audit_by_time", "time"),
)
