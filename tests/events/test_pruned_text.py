import time

from harnessd.store import events, open_database, prune
from harnessd.store.event import Decision, Event, Thread


def test_a_pruned_review_keeps_neither_its_code_nor_the_comments_before_it(tmp_path):
    thread = Thread(1, "app.py", 3, hunk="old words", earlier=(("alice", "old words"),))
    event = Event(source="gitea", kind="review", text="old words", threads=(thread,))
    database, decision = open_database(tmp_path / "db", synced=False), Decision("respond_turn")
    with database.write_blocking() as connection:
        stored = events.get(connection, events.append(connection, event, decision, pending=False))
        events.set_outcome(connection, stored, decision, turn_id=1)
    prune.prune(database, time.time() + 1, tmp_path)
    with database.read() as connection:
        (left,) = events.recent(connection, event.subject)
    assert left.event.threads[0].id == 1
    assert "old words" not in repr(left)
