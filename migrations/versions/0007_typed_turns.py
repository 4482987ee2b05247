"""A turn's `reference` held a task's id or a tracker's JSON. Each gets a column of its own."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("turns", sa.Column("task_id", sa.Integer()))
    op.execute("UPDATE turns SET task_id = CAST(reference AS INTEGER), reference = '' WHERE origin = 'task'")
    op.execute("ALTER TABLE turns RENAME COLUMN reference TO work")


def downgrade() -> None:
    op.execute("ALTER TABLE turns RENAME COLUMN work TO reference")
    op.execute("UPDATE turns SET reference = task_id WHERE task_id IS NOT NULL")
    op.execute("ALTER TABLE turns DROP COLUMN task_id")
