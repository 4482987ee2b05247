"""The conflicts of the agent's pull requests, and checkouts that hold a stranger's commits."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("watches", sa.Column("conflicted", sa.Text(), server_default="", nullable=False))
    op.add_column("checkouts", sa.Column("by_stranger", sa.Boolean(), server_default="0", nullable=False))
