"""The checks of the agent's pull requests, and what trackers are told about waiting turns."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "watches",
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("turn_id", sa.Integer(), nullable=False),
        sa.Column("due", sa.Float()),
        sa.Column("head", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Float(), nullable=False),
        sa.Column("failed_at", sa.Float()),
        sa.Column("reported", sa.Text(), nullable=False),
        sa.Column("fixes", sa.Integer(), nullable=False),
    )
    op.create_index("watches_by_due", "watches", ["source", "due"])
    op.create_index("watches_by_head", "watches", ["head"])
    op.create_table(
        "notices",
        sa.Column("turn_id", sa.Integer(), primary_key=True),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("acknowledged", sa.Boolean(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
    )
