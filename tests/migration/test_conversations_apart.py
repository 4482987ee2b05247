import sqlite3
from contextlib import closing

from harnessd.store import chats, open_database, telegram
from harnessd.store.migrate import migrate

ENTRIES = [
    ("user", 1, None, "hi"),
    ("reply", 1, 1, "Hello."),
    ("user", 1, None, "/status"),
    ("notice", None, None, "Model: one"),
    ("notice", 2, None, "▸ #2 idle"),
    ("user", 2, None, "other"),
    ("notice", 1, None, "🔔 #1 replied"),
    ("notice", 1, None, "▸ #1 idle"),
    ("reply", 1, 1, "Hello."),
]


def test_a_released_chat_comes_apart_and_a_forum_goes_on_in_its_last_topic(tmp_path):
    path = tmp_path / "harnessd.db"
    migrate(path, "0006")
    with closing(sqlite3.connect(path)) as old, old:
        old.execute("INSERT INTO chats (id, key) VALUES (1, 'own:telegram:7'), (2, 'telegram:-100')")
        old.execute(
            "INSERT INTO telegram_chats VALUES (1, 5, 7, 1, 0, 0, 3, 0), (2, 5, -100, 2, 0, 0, 11, 0)"
        )
        old.executemany(
            "INSERT INTO entries (chat_id, revision, state, buttons, kind, conversation_id, turn_id, text)"
            " VALUES (1, 1, 'final', '[]', ?, ?, ?, ?)",
            ENTRIES,
        )
    with closing(open_database(path)) as db, db.read() as connection:
        assert [each.text for each in chats.history(connection, 1, 1, 50)] == [
            "hi",
            "Hello.",
            "/status",
            "Model: one",
        ]
        assert len(chats.latest_entries(connection, 1, 50)) == len(ENTRIES)
        found = [
            (each.topic, chats.get(connection, each.chat_id).key) for each in telegram.bindings(connection, 5)
        ]
    assert sorted(found) == [(0, "own:telegram:7"), (11, "telegram:-100:11")]
