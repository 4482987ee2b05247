"""Each conversation has its own history, each Telegram topic its own chat, and each request a receipt."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("entries", sa.Column("log_only", sa.Boolean(), nullable=False, server_default="0"))
    # Banners, news of other conversations, and the copies of a reply that a switch left.
    op.execute(
        "UPDATE entries SET log_only = 1 WHERE kind = 'notice' AND (text LIKE '▸ #%' OR text LIKE '🔔 #%')"
        " OR kind = 'reply' AND state = 'final' AND EXISTS (SELECT 1 FROM entries AS earlier"
        " WHERE earlier.turn_id = entries.turn_id AND earlier.id < entries.id"
        " AND earlier.state = 'final' AND earlier.text = entries.text)"
    )
    # A command's answer belonged to no conversation. It goes with the command.
    op.execute(
        "UPDATE entries SET conversation_id = (SELECT conversation_id FROM entries AS earlier"
        " WHERE earlier.chat_id = entries.chat_id AND earlier.id < entries.id AND earlier.kind = 'user'"
        " ORDER BY earlier.id DESC LIMIT 1) WHERE kind = 'notice' AND conversation_id IS NULL"
    )
    op.create_index("entries_by_conversation", "entries", ["chat_id", "conversation_id", "id"])
    op.create_table(
        "receipts",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("time", sa.Float(), nullable=False, server_default="0"),
        sa.Column("turn_id", sa.Integer()),
        sa.Column("message", sa.Text(), nullable=False, server_default=""),
        sa.Column("entry_ids", sa.JSON(), nullable=False),
    )
    op.create_index("receipts_by_time", "receipts", ["time"])

    # A forum's conversations go on in the topic where they last were. A user's stay outside any topic.
    op.execute("ALTER TABLE telegram_chats RENAME COLUMN topic TO last_topic")
    op.add_column("telegram_chats", sa.Column("topic", sa.Integer(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE telegram_chats SET topic = last_topic WHERE last_topic IS NOT NULL AND telegram_id < 0"
        " AND id IN (SELECT max(id) FROM telegram_chats GROUP BY chat_id)"
    )
    op.execute(
        "UPDATE chats SET key = key || ':' || (SELECT max(topic) FROM telegram_chats WHERE chat_id = chats.id)"
        " WHERE id IN (SELECT chat_id FROM telegram_chats WHERE topic != 0)"
    )
    op.execute("ALTER TABLE telegram_chats DROP COLUMN last_topic")
    op.drop_index("telegram_chats_by_bot")
    op.create_index(
        "telegram_chats_by_bot", "telegram_chats", ["bot_id", "telegram_id", "topic"], unique=True
    )


def downgrade() -> None:
    op.drop_index("telegram_chats_by_bot")
    op.execute(
        "DELETE FROM telegram_chats WHERE id NOT IN (SELECT min(id) FROM telegram_chats GROUP BY bot_id, telegram_id)"
    )
    op.execute("ALTER TABLE telegram_chats DROP COLUMN topic")
    op.add_column("telegram_chats", sa.Column("topic", sa.Integer()))
    op.create_index("telegram_chats_by_bot", "telegram_chats", ["bot_id", "telegram_id"], unique=True)
    op.drop_table("receipts")
    op.drop_index("entries_by_conversation")
    op.execute("ALTER TABLE entries DROP COLUMN log_only")
