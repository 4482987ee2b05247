"""Grants for a project and by rule, and a name for each conversation's folder that no other can be given."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_ADDED = (("conversations", "folder"), ("prompts", "rules"), ("prompts", "project"))


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), nullable=False, server_default="")


def upgrade() -> None:
    for table, column in _ADDED:
        op.add_column(table, _text(column))
    op.execute("UPDATE conversations SET folder = CAST(id AS TEXT)")
    op.create_table(
        "project_grants",
        sa.Column("id", sa.Integer(), primary_key=True),
        *map(_text, ("project", "tool", "text", "granted_by")),
        sa.Column("created_at", sa.Float(), nullable=False, server_default="0"),
        sqlite_autoincrement=True,
    )
    op.create_index("project_grants_by_text", "project_grants", ["project", "tool", "text"], unique=True)


def downgrade() -> None:
    op.drop_table("project_grants")
    for table, column in _ADDED:
        op.execute(f"ALTER TABLE {table} DROP COLUMN {column}")
