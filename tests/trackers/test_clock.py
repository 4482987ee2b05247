import asyncio
import time
from types import SimpleNamespace

from harnessd.conductor.trackers import replies
from harnessd.sources.api.base import Reply
from harnessd.sources.api.http import ServiceError
from harnessd.store import conversations, open_database, turns
from harnessd.store.event import Event


def test_a_reply_is_tried_again_in_time_though_the_clock_steps_back(tmp_path, monkeypatch):
    db = open_database(tmp_path / "harnessd.db")
    with db.write_blocking() as connection:
        conversation = conversations.ensure(connection, "key")
        turn = turns.add(connection, conversation, origin="event", prompt="", participant="alice")
        replies.enqueue(
            connection, turn, Reply(to=Event(source="gitea", kind="issue"), text="Done.", key="k")
        )

    def unreachable(event):
        raise ServiceError("the service is down")

    sender = replies.Sender(db, SimpleNamespace(name="gitea", api_for=unreachable))
    assert 0 < asyncio.run(sender.run()) <= 2
    monkeypatch.setattr(
        replies, "time", SimpleNamespace(time=lambda: time.time() - 3600, monotonic=time.monotonic)
    )
    assert asyncio.run(sender.run()) <= 2
    db.close()
