"""Cached tokens and dollars, failed requests, and a conversation's own tier. What older turns cost is unknown."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_ADDED = (
    ("turns", "cached_tokens", sa.Integer, "0"),
    ("turns", "cost", sa.Float, None),
    ("turns", "failed_requests", sa.Integer, "0"),
    ("turns", "postponed_at", sa.Float, "0"),
    ("spend", "cached_tokens", sa.Integer, "0"),
    ("spend", "priced_tokens", sa.Integer, "0"),
    ("spend", "dollars", sa.Float, "0"),
    ("conversations", "tier", sa.Text, ""),
)


def upgrade() -> None:
    for table, name, kind, default in _ADDED:
        op.add_column(table, sa.Column(name, kind(), nullable=default is None, server_default=default))


def downgrade() -> None:
    for table, name, _, _ in _ADDED:
        op.execute(f"ALTER TABLE {table} DROP COLUMN {name}")
