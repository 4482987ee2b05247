"""What a person sees and does in the TUI."""

import base64

import pytest

from harnessd.frontend.frames import HISTORY
from harnessd.testing.model import Reply
from tests.tui.terminal import ESCAPE, PAGE_UP, TAB, UP, Terminal, ctrl, pasted
from tests.web.rig import running


def opened(rig, who, *arguments, **options):
    return Terminal(rig.harness.environment, "--participant", who, *arguments, **options)


@pytest.mark.parametrize("path", ["local", "remote"])
def test_a_whole_conversation_by_key(rig, who, path):
    with opened(rig, who, *(["--url", rig.link] if path == "remote" else []), size=(100, 24)) as terminal:
        terminal.shows("#1 idle")
        terminal.say("hold")
        terminal.shows("First half.", "#1 working")
        rig.model.release()
        terminal.shows("First half. Second half.", "#1 idle")

        terminal.say(f"make {path}")
        terminal.shows(f"touch {path}", "Ctrl+Y approve", "#1 waiting on you")
        terminal.type(ctrl("y"))
        terminal.shows(f"✓ bash touch {path}", f"Finished with {path}.")
        assert (rig.directory / path).exists()

        terminal.say("make unwanted")
        terminal.shows("touch unwanted", "Ctrl+N reject")
        terminal.type(ctrl("n"))
        terminal.shows("⊘ bash touch unwanted", "#1 idle")

        terminal.say("ask")
        terminal.shows("Which one?", "2 blue", "Tab to choose")
        terminal.type(TAB)
        terminal.shows("Press a number")
        terminal.type("2")
        terminal.shows("You chose blue.")

        terminal.say("make elsewhere")
        terminal.shows("touch elsewhere", "Reject")
        rig.call("Decide", prompt=rig.prompt()["id"], approve=False, participant="operator")
        terminal.hides("2 ❌")

        terminal.type(ctrl("t"))
        terminal.shows("#2 · default")
        terminal.type("/pl")
        terminal.shows("propose a plan")
        terminal.say(TAB)
        terminal.shows("#2 · plan")
        terminal.type(ctrl("o"))
        terminal.shows("#1 · default")
        terminal.say("/nonsense")
        terminal.shows("There is no command /nonsense")


def test_text_stays_text_and_escape_stops_a_turn(rig, who):
    hostile = "[bold red]x[/] [/nothing] \x1b]52;c;aGk=\x07 \x9b2J <b>y</b> [z](javascript:1) &#x202e;"
    rig.replies(Reply(text=hostile, bash="touch 'a\x1b[2K\u202eb [/]'"))
    rig.say(hostile, who)
    with opened(rig, who, size=(140, 30)) as terminal:
        terminal.shows(
            r"[bold red]x[/] [/nothing] \x1b]52;c;aGk=\x07 \x9b2J <b>y</b> [z](javascript:1) \u202e"
        )
        terminal.shows(r"touch 'a\x1b[2K\u202eb [/]'")
        assert b"\x1b]52" not in terminal.output
        assert "\u202e".encode() not in terminal.output
        terminal.type(ESCAPE)
        terminal.shows("Stopped.")

        rig.replies("Got it.")
        terminal.type(pasted("one\rtwo"))
        terminal.shows("two")
        terminal.say("")
        terminal.shows("Got it.")
        assert rig.model.requests[-1].prompt.endswith("one\ntwo")
        terminal.say(UP + "!")
        terminal.wait(lambda: rig.model.requests[-1].prompt.endswith("one\ntwo!"))


@pytest.mark.parametrize("path", ["local", "remote"])
def test_paging_reaches_the_start_of_a_long_chat_and_stays_there(rig, who, path):
    for number in range(HISTORY // 2 + 5):  # each leaves two entries
        rig.call("Say", text=f"/n{number}x", participant=who)
    with opened(rig, who, *(["--url", rig.link] if path == "remote" else []), size=(80, 70)) as terminal:
        terminal.shows(f"/n{number}x")
        assert "/n0x" not in terminal.text
        terminal.wait(lambda: "/n0x" in terminal.text or terminal.type(PAGE_UP))
        rig.call("Say", text="/auto", participant=who)
        terminal.shows("#1 · auto", "/n0x")


def test_a_selection_is_copied_and_the_end_stays_in_view_on_a_resize(rig, who):
    rig.replies("word " * 400 + "\n\nCopy this")
    rig.finished(rig.say("Go", who))
    with opened(rig, who) as terminal:
        terminal.shows("Copy this", "#1 idle")
        terminal.drag("Copy this")
        row = next(y for y, row in enumerate(terminal.text.split("\n")) if "Copy this" in row)
        terminal.wait(
            lambda: any(cell.reverse for cell in terminal.screen.buffer[row].values()), "the selection"
        )
        terminal.type(ctrl("c"))
        terminal.wait(lambda: b"\x1b]52;c;" + base64.b64encode(b"Copy this") in terminal.output, "the copy")
        terminal.resize(40, 16)
        terminal.shows("Copy this", "Quit")


def test_a_wrong_token_is_shown(rig, who):
    with opened(rig, who, "--url", f"{rig.harness.web_url}/?token=wrong") as terminal:
        terminal.shows("refuses the token")
        terminal.say("/quit")
        assert terminal.exit_code() == 0


def test_it_reconnects_and_keeps_what_could_not_be_sent():
    with running("conductor", "web") as rig, opened(rig, "alice", "--url", rig.link) as terminal:
        terminal.shows("#1 idle")
        for daemon in ("conductor", "web"):
            rig.harness.kill(daemon)
            terminal.shows("Reconnecting")
            terminal.say(f"Without {daemon}")
            terminal.shows("Not sent", f"Without {daemon}")
            rig.harness.start(daemon)
            terminal.hides("Reconnecting")
            terminal.say("")
            terminal.shows(f"Heard: Without {daemon}")
            terminal.hides("Not sent")
