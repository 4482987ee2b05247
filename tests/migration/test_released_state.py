"""State that the released commit's own code wrote, as saved by `record_release.py`. Never edit that file."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harnessd.testing.kit import FakeTelegram
from harnessd.testing.model import ScriptedModel
from tests.events.deliveries import Delivery, comment_payload, gitea
from tests.support import wait_until

RECORDING = Path(__file__).with_name("release-429dce9.json")
FAKE_VIEWS = ("calls", "state", "chats")


@pytest.fixture
def released(harness):
    released = json.loads(RECORDING.read_text().replace("@ROOT@", str(harness.root)))
    with ScriptedModel({"on": released["script"]}) as model:
        harness.configure(**released["settings"])
        harness.configure(llm={"base_url": model.url}, telegram={"api_url": harness.fake_url})
        yield released | {"model": model}


def unpack(harness, released, prefix):
    for name, content in released["files"].items():
        if name.startswith(prefix):
            path = harness.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            else:
                with closing(sqlite3.connect(path)) as database:
                    database.executescript("\n".join(["PRAGMA journal_mode = WAL;", *content]))


def trimmed(now, then):
    """What is shown now, without the keys that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: trimmed(now[key], value) for key, value in then.items() if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(trimmed, now, then))
    return now


def start_and_compare(harness, released):
    """`harnessctl` shows all that the released one showed. The fake is looked at before the bot calls it."""
    views = released["views"]
    harness.start("telegram-fake", "events")
    for view in FAKE_VIEWS:
        assert trimmed(harness.ctl(view), views[view]) == views[view]
    harness.start("conductor")
    wait_until(lambda: harness.ctl("turns")[-1]["state"] == "waiting", "the turn to wait again")
    del views["turns"][-1]["seconds"]  # it is still counting
    for view in views.keys() - FAKE_VIEWS:
        shown = harness.ctl(*view.split())
        assert trimmed(shown[: len(views[view])] if view == "log" else shown, views[view]) == views[view]
    again = Delivery("gitea", released["delivery"]["body"].encode(), released["delivery"]["headers"])
    assert again.to(harness).json["status"] == "duplicate"


def test_released_state_opens_whole_and_its_work_goes_on(harness, released):
    unpack(harness, released, "state/")
    start_and_compare(harness, released)

    with FakeTelegram(harness.fake.path) as telegram:
        telegram.timeout = 45
        upload, *_, question = telegram.messages()
        assert telegram.download(upload) == b"The kettle is in the cellar."
        telegram.tap("Approve", question)
        telegram.expect("Deployed: The kettle is in the cellar.")
    assert "Kept, **zoë** 🌿" in json.dumps(released["model"].requests[-1].body, ensure_ascii=False)

    gitea("issue_comment", comment_payload("Read the notes", 7)).to(harness)
    wait_until(lambda: [turn["state"] for turn in harness.ctl("turns")] == ["done"] * 4, "the follow-up")
    assert harness.ctl("turns", 4)[0]["answer"].strip() == "The notes say: check the fuse"
    assert "Noted the cause." in json.dumps(released["model"].requests[-1].body)


def test_a_released_backup_restores_onto_an_empty_host(harness, released):
    unpack(harness, released, "backup.db")
    done = harness.run("harnessd", "restore", "--resume", "backup.db")
    assert done.returncode == 0, done.stderr
    for name, text in released["files"].items():
        assert not name.startswith("state/reports/") or (harness.root / name).read_text() == text
    start_and_compare(harness, released)


def test_the_waiting_turn_of_a_released_backup_is_set_aside(harness, released):
    unpack(harness, released, "backup.db")
    assert "turn 3 is set aside" in harness.run("harnessd", "restore", "backup.db").stdout
    harness.start("telegram-fake", "conductor")
    wait_until(lambda: harness.ctl("turns")[-1]["state"] == "set_aside", "the turn to end")
    assert harness.ctl("approvals") == []
