"""What was done after a backup is not done again when that backup is restored."""

import sqlite3
import time
from contextlib import closing

import pytest

from harnessd.config.calendar import Calendar
from harnessd.testing.model import Reply
from tests.admin.test_backup import succeeds
from tests.conductor.conftest import agent  # noqa: F401
from tests.support import wait_until

# ruff: noqa: F811


@pytest.mark.parametrize("origin", ["chat", "event"])
def test_a_turn_that_was_unfinished_is_set_aside_and_can_be_replayed(agent, harness, origin):
    agent.replies(Reply(text="{{hold}}Now.", bash="echo ran >> log"), "Done.")
    agent.start(mode="auto", events=origin == "event")
    agent.say("Pay") if origin == "chat" else agent.open_issue()
    agent.model.wait_for_hold()
    succeeds(harness, "backup", "copy")
    agent.model.release()
    assert agent.finished()["state"] == "done" and agent.lines("log") == ["ran"]
    for daemon in list(harness.daemons):
        harness.stop(daemon)

    said = succeeds(harness, "restore", "copy")
    agent.replies(Reply(bash="echo ran >> log"), "Done.")
    agent.start()
    state = agent.finished()["state"]
    assert (agent.lines("log"), state) == (["ran"], "set_aside")
    assert "unfinished in the backup" in str(agent.call("Status")["problems"])
    harness.ctl(*said.partition("harnessctl ")[2].splitlines()[0].split())
    assert agent.finished(2)["state"] == "done" and agent.lines("log") == ["ran", "ran"]


def test_a_prompt_is_not_asked_again_and_its_conversation_goes_on(agent, harness):
    agent.replies(Reply(bash="touch paid"), "Done.")
    agent.start()
    agent.say("Pay"), agent.prompt()
    succeeds(harness, "backup", "copy")
    harness.stop("conductor")
    succeeds(harness, "restore", "copy")
    agent.replies("Hello.")
    agent.start()
    assert agent.finished(agent.say("Hello"))["state"] == "done"
    assert agent.turn(1)["state"] == "set_aside" and not agent.call("Approvals")["prompts"]


def test_a_schedule_does_not_repeat_a_run_that_fell_due_after_the_backup(agent, harness):
    times = {"yearly": "*-01-01 UTC", "single": "2190-01-01 UTC"}
    harness.configure(schedules={name: {"when": when, "prompt": "Pay"} for name, when in times.items()})
    agent.start()
    harness.stop("conductor")
    succeeds(harness, "backup", "copy")
    with closing(sqlite3.connect(harness.root / "copy")) as db, db:
        db.execute("UPDATE schedules SET next_run = 1, periods = '[]'")
        past = Calendar.read("2020-01-01 UTC").expression
        db.execute("UPDATE schedules SET calendar = ? WHERE name = 'single'", [past])
    harness.configure(schedules={"single": {"when": "2020-01-01 UTC"}})

    said = succeeds(harness, "restore", "copy")
    assert "schedules run yearly" in said and "schedules resume single" in said
    agent.start()
    yearly, single = agent.call("Schedules")["schedules"]
    assert yearly["next_run"] > time.time() and single["state"] == "paused" and not agent.turns()
    harness.ctl("schedules", "resume", "single")
    assert len(wait_until(agent.turns)) == 1
