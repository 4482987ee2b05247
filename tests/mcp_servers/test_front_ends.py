"""The same approval in the TUI, in the page's stream and over A2A. Telegram's is a shipped scenario."""

import pytest

from tests.mcp_servers.using import NOTES, call
from tests.tui.terminal import ctrl
from tests.tui.test_screen import opened
from tests.web.rig import running
from tests.web.test_a2a import answer_of, send


@pytest.fixture(scope="module")
def rig():
    with running("web") as rig:
        rig.harness.configure(mcp={"notes": {"command": NOTES}})
        rig.replies(call("notes__echo", text="milk", shelf=3), "{{result}}")
        rig.start()
        yield rig


def test_the_tui(rig):
    with opened(rig, "tui-user") as terminal:
        terminal.shows("#1 idle")
        terminal.say("Go")
        terminal.shows("notes__echo", '"text": "milk"', '"shelf": 3', "Ctrl+Y approve")
        terminal.type(ctrl("y"))
        terminal.shows("echo: milk")


def test_a2a(rig):
    task = send(rig, "Go", "peer")
    asked = task["status"]["message"]["parts"][0]["text"]
    assert all(part in asked for part in ("notes__echo", '"text": "milk"', '"shelf": 3'))
    done = send(rig, "approve", "peer", taskId=task["id"], contextId=task["contextId"])
    assert answer_of(done).endswith("echo: milk")
