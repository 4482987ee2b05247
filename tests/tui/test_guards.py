"""A key acts only on what the person has had time to see, and only once."""

import pytest

from harnessd.testing.model import Reply
from tests.tui.terminal import ESCAPE, ctrl, pasted
from tests.tui.test_screen import opened


def pending(rig):
    return [prompt["text"] for prompt in rig.call("Approvals")["prompts"]]


def test_ctrl_y_twice_approves_one_command(rig, who):
    with opened(rig, who) as terminal:
        terminal.shows("#1 idle")
        terminal.say("twice key")
        terminal.shows("touch key-1", "Ctrl+Y approve")
        terminal.type(ctrl("y"))
        terminal.shows("touch key-2", "Read this first")
        terminal.type(ctrl("y"))
        terminal.shows("Ctrl+Y approve")
        assert pending(rig) == ["touch key-2"]

        # Nor does a key answer the prompt that a switch has just brought up.
        terminal.type(ctrl("t"))
        terminal.shows("#2 · default", "🔔 #1 waiting on you")
        terminal.type(ctrl("o"))
        terminal.shows("touch key-2", "Read this first")
        terminal.type(ctrl("y"))
        terminal.shows("Ctrl+Y approve")
        assert pending(rig) == ["touch key-2"]
        terminal.type(ctrl("y"))
        terminal.shows("Both tried.")


def test_escape_twice_spares_the_queued_message(rig, who):
    rig.say("hold", who)
    second = rig.say("make queued", who)
    with opened(rig, who) as terminal:
        terminal.shows("First half.")
        terminal.type(ESCAPE)
        terminal.shows("Stopped.")
        terminal.type(ESCAPE)
        terminal.shows("touch queued", "Ctrl+Y approve")
        assert rig.turn(second)["state"] == "waiting"


@pytest.mark.parametrize("path", ["local", "remote"])
def test_each_conversation_is_shown_alone(rig, who, path):
    with opened(rig, who, *(["--url", rig.link] if path == "remote" else [])) as terminal:
        terminal.shows("#1 idle")
        terminal.say("apples")
        terminal.shows("Heard: apples", "#1 idle")
        terminal.type(ctrl("t"))
        terminal.hides("apples")
        terminal.shows("#2 · default")
        rig.replies(Reply(text="Pasted."))
        terminal.say(pasted("    pears\r    plums"))
        terminal.shows("Pasted.")
        assert rig.model.requests[-1].prompt == "    pears\n    plums"
        terminal.type(ctrl("o"))
        terminal.shows("Heard: apples")
        terminal.hides("pears")
        assert terminal.text.count("Heard: apples") == 1
