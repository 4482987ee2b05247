"""Filters for the index of deliveries' keys, and a log of new keys that has a row for each commit."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_KEY_BYTES, _ID_BYTES = 12, 8


def upgrade() -> None:
    # The receiver makes each filter from the index, when it first needs it.
    op.create_table(
        "event_key_filters",
        sa.Column("bucket", sa.Integer(), primary_key=True),
        sa.Column("bits", sa.LargeBinary(), nullable=False),
    )
    _empty_log(_KEY_BYTES)


def downgrade() -> None:
    _empty_log(_KEY_BYTES + _ID_BYTES)
    op.drop_table("event_key_filters")


def _empty_log(entry_bytes: int) -> None:
    """Move the log's keys to the index, whose form stays. An old entry is a bare key, of its row's event."""
    connection = op.get_bind()
    keys = []
    for event_id, entries in connection.exec_driver_sql("SELECT event_id, hashes FROM new_event_keys"):
        for start in range(0, len(entries), entry_bytes):
            entry = entries[start : start + entry_bytes]
            keys.append((entry[:_KEY_BYTES], int.from_bytes(entry[_KEY_BYTES:]) or event_id))
    if keys:
        connection.exec_driver_sql(
            "INSERT OR IGNORE INTO event_keys (key, event_id) VALUES (?, ?)", sorted(keys)
        )
    op.execute("DELETE FROM new_event_keys")
