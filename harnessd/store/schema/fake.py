"""The Telegram fake. Bodies are JSON."""

from sqlalchemy import Column, Float, Index, Integer, LargeBinary, Table, Text, text

from harnessd.store.schema import metadata

calls = Table(
    "fake_calls",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("time", Float, nullable=False),
    Column("bot", Integer, nullable=False),
    Column("method", Text, nullable=False),
    Column("chat_id", Integer, nullable=False),
    Column("message_id", Integer, nullable=False),
    Column("status", Integer, nullable=False),
    Column("fault", Text, nullable=False),
    Column("params", LargeBinary, nullable=False),
    Column("outcome", LargeBinary, nullable=False),
    Index("fake_calls_by_bot", "bot"),
    Index("fake_calls_refused", "seq", sqlite_where=text("status != 200")),
)

messages = Table(
    "fake_messages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("chat", Integer, nullable=False),
    Column("message_id", Integer, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("fake_messages_by_chat", "chat", "message_id"),
)

updates = Table(
    "fake_updates",
    metadata,
    Column("bot", Integer, primary_key=True),
    Column("update_id", Integer, primary_key=True),
    Column("expires", Float, nullable=False),
    Column("lane", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("fake_updates_by_expiry", "expires"),
)

# Bots, users, chats, queries, files and the like: few, and only ever read by key.
records = Table(
    "fake_records",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("expires", Float),
    Column("body", LargeBinary, nullable=False),
    Index("fake_records_by_expiry", "expires", sqlite_where=text("expires IS NOT NULL")),
)
