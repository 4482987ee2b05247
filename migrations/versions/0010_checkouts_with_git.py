"""A checkout becomes a git repository. Its directory is converted when it is next used."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_COLUMNS = (
    ("stage", sa.Text, "working"),
    ("forge", sa.JSON, "{}"),
    *((name, sa.Text, "") for name in ("upstream", "email", "briefing", "title", "body", "unpushed")),
    *((name, sa.Boolean, "0") for name in ("reviews", "dirty", "shrunk")),
    ("used_at", sa.Float, "0"),
    ("kilobytes", sa.Integer, "0"),
)


def upgrade() -> None:
    for name, kind, default in _COLUMNS:
        op.add_column("checkouts", sa.Column(name, kind(), server_default=default, nullable=False))
    op.add_column("checkouts", sa.Column("draft", sa.Boolean()))
    # A remark was written once a turn's changes had been dealt with.
    op.execute("UPDATE checkouts SET dirty = 1, stage = iif(remark = '', 'working', 'published')")


def downgrade() -> None:
    for name in ("draft", *(column[0] for column in _COLUMNS)):
        op.execute(f"ALTER TABLE checkouts DROP COLUMN {name}")
