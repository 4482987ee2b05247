"""Files that are sent into chats, and the notes that a chat and its topics keep."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("chats", sa.Column("parent_id", sa.Integer()))
    op.add_column("entries", sa.Column("file", sa.JSON()))
    op.create_table(
        "sent_files",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("chat_id", sa.Integer(), sa.ForeignKey("chats.id", ondelete="CASCADE"), nullable=False),
        sa.Column("turn_id", sa.Integer()),
        sa.Column("time", sa.Float(), nullable=False, server_default="0"),
        sa.Column("name", sa.Text(), nullable=False, server_default=""),
        sa.Column("mime_type", sa.Text(), nullable=False, server_default=""),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "notes",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("chat_id", sa.Integer(), sa.ForeignKey("chats.id", ondelete="CASCADE"), nullable=False),
        sa.Column("text", sa.Text(), nullable=False, server_default=""),
        sqlite_autoincrement=True,
    )
    op.create_index("notes_by_chat", "notes", ["chat_id"])


def downgrade() -> None:
    op.drop_table("notes")
    op.drop_table("sent_files")
    op.execute("ALTER TABLE entries DROP COLUMN file")
    op.execute("ALTER TABLE chats DROP COLUMN parent_id")
