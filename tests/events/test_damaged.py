"""A row that cannot be decoded never ends the conductor, and such an event costs only itself."""

import sqlite3
from contextlib import closing

import pytest

from harnessd.store import event_detail
from harnessd.store.event import Event
from tests.conductor.conftest import agent  # noqa: F401
from tests.support import wait_until

# ruff: noqa: F811

LARGE = event_detail.pack(Event(source="gitea", kind="issues", text="word " * 9000))


@pytest.mark.parametrize("detail", [b"", b"{}", b'{"source":"\xff"}', "text", 7, LARGE[:-9], LARGE[1:]])
def test_each_kind_of_damage_reads_as_nothing(detail):
    assert event_detail.unpack(detail) is None


def test_the_conductor_and_prune_go_on_past_a_damaged_event(agent, harness):
    agent.start(events=True)
    agent.open_issue(1), agent.finished(1)
    with closing(sqlite3.connect(harness.database_path)) as db:
        with db:
            db.execute("UPDATE events SET detail = x'7b7d'")
            db.execute("INSERT INTO pending_events VALUES (1, 'gitea')")
            db.execute("INSERT INTO refusals VALUES ('gitea', 401, 'wrong', strftime('%s'), 1)")
        assert "refused" in harness.run("harnessctl", "status").stdout
        agent.open_issue(2)
        assert agent.finished(2)["state"] == "done"
        wait_until(lambda: not db.execute("SELECT * FROM pending_events").fetchall())
    assert harness.ctl("events")[0]["reason"] == "its stored copy is damaged"
    assert harness.run("harnessd", "prune", "--days", "0").returncode == 0


def test_another_damaged_row_is_reported_by_a_conductor_that_stays_up(agent, harness):
    agent.start(events=True)
    agent.open_issue(1), agent.finished(1)
    with closing(sqlite3.connect(harness.database_path)) as db, db:
        db.execute("UPDATE audit SET fields = '{' WHERE id = 1")
        db.execute("UPDATE turns SET work = '{', state = 'queued', outcome = ''")
    agent.open_issue(2)
    wait_until(lambda: "a row of the database is damaged" in harness.run("harnessctl", "health").stdout)
    assert harness.ctl("log")[0]["damaged"] == "{"
