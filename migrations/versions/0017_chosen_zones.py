"""Whether a person has chosen their time zone, or a front end has reported it."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("time_zones", sa.Column("is_chosen", sa.Boolean(), nullable=False, server_default="0"))


def downgrade() -> None:
    op.drop_column("time_zones", "is_chosen")
