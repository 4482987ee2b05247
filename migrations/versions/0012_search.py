"""Full-text indexes of turns and events, and a count of refused deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_TURN_WORDS = """CREATE VIEW turns_words AS SELECT id, replace(CASE
    WHEN work != '' THEN printf('%s %s %s%s %s', json_extract(work, '$.event.source'),
        json_extract(work, '$.event.site'), json_extract(work, '$.event.repo'),
        '#' || json_extract(work, '$.event.number'), json_extract(work, '$.thread'))
    WHEN origin = 'once' THEN (SELECT coalesce(key, '') FROM conversations WHERE id = conversation_id)
    ELSE '' END || ' ' || title, '#', ' #') AS words, state, origin
FROM turns"""
_EVENT_WORDS = """CREATE VIEW events_words AS SELECT id,
    replace(events.subject || ' ' || coalesce(title, ''), '#', ' #') AS words,
    coalesce(event_outcomes.action, events.action) AS state, source AS origin
FROM events LEFT JOIN event_outcomes ON event_id = id WHERE events.reason != 'pruned'"""
_INDEX = (
    "CREATE VIRTUAL TABLE {0}_index USING fts5(words, state, origin, columnsize = 0,"
    " tokenize = \"unicode61 remove_diacritics 0 tokenchars '#'\")",
    """CREATE TRIGGER {0}_added AFTER INSERT ON {0} WHEN new.id % 256 = 0 BEGIN
    INSERT INTO {0}_index (rowid, words, state, origin) SELECT * FROM {0}_words
    WHERE id > coalesce((SELECT rowid FROM {0}_index ORDER BY rowid DESC LIMIT 1), 0); END""",
    "CREATE TRIGGER {0}_removed AFTER DELETE ON {0} BEGIN DELETE FROM {0}_index WHERE rowid = old.id; END",
)
_CHANGES = (
    """CREATE TRIGGER turns_changed AFTER UPDATE OF state ON turns BEGIN
    UPDATE turns_index SET state = new.state WHERE rowid = new.id; END""",
    """CREATE TRIGGER events_pruned AFTER UPDATE OF reason ON events WHEN new.reason = 'pruned' BEGIN
    DELETE FROM events_index WHERE rowid = new.id; END""",
    *(
        f"""CREATE TRIGGER event_outcomes_{change.lower()} AFTER {change} ON event_outcomes BEGIN
    UPDATE events_index SET state = new.action WHERE rowid = new.event_id; END"""
        for change in ("INSERT", "UPDATE")
    ),
)


def upgrade() -> None:
    op.create_table(
        "refusals",
        sa.Column("source", sa.Text(), primary_key=True),
        sa.Column("status", sa.Integer(), primary_key=True),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("time", sa.Float(), nullable=False),
        sa.Column("deliveries", sa.Integer(), nullable=False),
    )
    run = op.get_bind().exec_driver_sql
    indexes = (statement.format(table) for table in ("turns", "events") for statement in _INDEX)
    for statement in (_TURN_WORDS, _EVENT_WORDS, *indexes, *_CHANGES):
        run(statement)
    for table in ("turns", "events"):
        run(f"INSERT INTO {table}_index (rowid, words, state, origin) SELECT * FROM {table}_words")


def downgrade() -> None:
    for table in ("turns", "events"):
        op.execute(f"DROP TABLE {table}_index")
        op.execute(f"DROP VIEW {table}_words")
        op.execute(f"DROP TRIGGER {table}_added")
        op.execute(f"DROP TRIGGER {table}_removed")
    for trigger in ("turns_changed", "events_pruned", "event_outcomes_insert", "event_outcomes_update"):
        op.execute(f"DROP TRIGGER {trigger}")
    op.drop_table("refusals")
