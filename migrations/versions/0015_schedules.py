"""Schedules, and the time zones of those who make them."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    def texts(*names: str) -> list[sa.Column[str]]:
        return [sa.Column(name, sa.Text(), nullable=False, server_default="") for name in names]

    op.create_table(
        "schedules",
        sa.Column("id", sa.Integer(), primary_key=True),
        *texts("name", "state", "calendar", "zone", "participant", "project", "reason", "last_state"),
        sa.Column("conversation_id", sa.Integer(), sa.ForeignKey("conversations.id", ondelete="CASCADE")),
        sa.Column("proposed_in", sa.Integer()),
        sa.Column("next_run", sa.Float()),
        sa.Column("last_run", sa.Float()),
        sa.Column("last_turn", sa.Integer()),
        sa.Column("failures", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("periods", sa.JSON(), nullable=False, server_default="[]"),
        *texts("asked", "prompt", "last_said"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "time_zones",
        sa.Column("participant", sa.Text(), primary_key=True),
        sa.Column("zone", sa.Text(), nullable=False),
    )


def downgrade() -> None:
    op.drop_table("time_zones")
    op.drop_table("schedules")
