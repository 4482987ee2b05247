"""On the socket: a request acts once, and each conversation has a history of its own."""

import base64
from contextlib import closing

import pytest

from harnessd.errors import HarnessError
from harnessd.testing.model import Reply
from tests.support import wait_until

FILE = {"name": "a.txt", "mime_type": "text/plain", "data": base64.b64encode(b"a").decode()}


def watch(rig, who):
    return closing(rig.harness.conductor.stream("WatchChat", participant=who, attached_only=True))


def history(rig, who):
    with watch(rig, who) as updates:
        return next(updates)


def texts(update):
    return [entry["text"] for entry in update["entries"]]


def press(rig, who, data, **more):
    return rig.call("Press", data=data, participant=who, **more)


def test_a_request_that_is_sent_again_acts_once(rig, who):
    first = rig.say("one", who, message_id="m")
    rig.finished(first)
    assert rig.say("one", who, message_id="m") == first
    # Neither other words under the same id, nor another's message, nor the same words under a new id are lost.
    others = [
        rig.say("two", who, message_id="m"),
        rig.say("one", f"{who}2", message_id="m"),
        rig.say("one", who, message_id="n"),
    ]
    assert len({first, *others}) == 4
    for _ in range(2):
        press(rig, who, "sess:new", message_id="p")
    assert len(history(rig, who)["sessions"]) == 2
    again = [rig.harness.ctl("replay", "--turn", first, "--request-id", "r")[0]["id"] for _ in range(2)]
    assert again[0] == again[1] == rig.turns()[-1]["id"]


def test_a_message_id_outlasts_the_conductor(agent):
    agent.start()
    turn = agent.say("one", message_id="m")
    agent.harness.kill("conductor")
    agent.harness.start("conductor")
    assert agent.say("one", message_id="m") == turn
    assert len(agent.turns()) == 1


def test_stop_pressed_twice_spares_the_next_message(rig, who):
    first, second = rig.say("hold", who), rig.say("ask", who)
    assert history(rig, who)["sessions"][0]["turn"] == first
    with pytest.raises(HarnessError, match="no longer applies"):
        press(rig, "someone-else", f"stop:{first}")
    for _ in range(2):
        press(rig, who, f"stop:{first}")
    assert rig.prompt()["turn_id"] == second


def test_a_conversation_shows_its_own_history_however_often_it_is_left(rig, who):
    rig.finished(rig.say("one", who))
    with watch(rig, who) as updates:
        first = next(updates)["conversation"]
        press(rig, who, "sess:new")
        switched = next(update for update in updates if update["conversation"] != first)
    assert (switched["replace"], switched["entries"]) == (True, [])
    rig.finished(rig.say("two", who))
    # From a tab that still shows the first.
    rig.finished(rig.say("late", who, conversation=first))
    assert [each["news"] for each in history(rig, who)["sessions"]] == ["replied", ""]
    for _ in range(2):
        press(rig, who, "sess:sw:1")
        assert texts(history(rig, who)) == ["one", "Heard: one", "late", "Heard: late"]
        press(rig, who, "sess:sw:2")
        assert texts(history(rig, who)) == ["two", "Heard: two"]
    with pytest.raises(HarnessError, match="ended before"):
        rig.say("not mine", "someone-else", conversation=first)


def test_ending_another_conversation_is_confirmed_in_the_one_that_is_shown(rig, who):
    press(rig, who, "sess:new")
    press(rig, who, "sess:sw:1")
    press(rig, who, "sess:k:2")
    (question,) = history(rig, who)["entries"]
    rig.say("/session kill 2", who)
    press(rig, who, "sess:new")
    with pytest.raises(HarnessError, match="no longer applies"):
        press(rig, who, "sess:kk:2", entry=question["id"])


def test_what_happened_in_the_background_is_all_there(rig, who):
    rig.replies(Reply(text="{{hold}}One.", bash="ls"), Reply(text="Two.", bash="touch apart"), "Three.")
    turn = rig.say("go", who)
    press(rig, who, "sess:new")
    rig.model.release()
    rig.call("Decide", prompt=rig.prompt()["id"], approve=False, participant="operator")
    rig.finished(turn)
    (watched,) = rig.harness.conductor.stream("WatchTurn", turn=turn, participant=who)
    assert texts(watched) == ["One.", "Two.", "Three."]
    printed = rig.harness.run("harnessctl", "turns", turn).stdout
    assert [printed.count(text) for text in ("One.", "Two.", "Three.")] == [1, 1, 1]
    press(rig, who, "sess:sw:1")
    shown = history(rig, who)["entries"]
    assert [entry["kind"] for entry in shown] == ["user", "reply", "reply", "prompt", "reply"]
    assert (shown[3]["code"], shown[3]["buttons"]) == ("touch apart", [])
    assert "Rejected by operator" in shown[3]["text"]


def test_a_turn_that_wrote_nothing_still_shows_its_commands(rig, who):
    rig.replies(Reply(bash="ls"), Reply(bash="sleep 600"))
    turn = rig.say("/auto go", who)
    wait_until(lambda: len(rig.call("TurnDetail", turn=turn)["tools"]) == 2, "the second command")
    press(rig, who, f"stop:{turn}")
    update = history(rig, who)
    assert [(call["text"], call["state"]) for call in update["tools"]] == [
        ("ls", "done"),
        ("sleep 600", "interrupted"),
    ]
    assert update["entries"][-1]["code"] == "sleep 600"


@pytest.mark.parametrize("typed", ["\n    if a:\n        b()\n", "/edit\n    if a:\n        b()"])
def test_pasted_code_keeps_its_indentation_both_ways(rig, who, typed):
    rig.replies("{{prompt}}")
    rig.finished(rig.say(typed, who))
    assert texts(history(rig, who))[-1] == "    if a:\n        b()"


@pytest.mark.parametrize("text", ["/status", "/pln it", "/task"])
def test_a_file_that_is_not_taken_stays_with_its_sender(rig, who, text):
    with pytest.raises(HarnessError, match="The file was not taken"):
        rig.say(text, who, files=[FILE])
    assert history(rig, who)["entries"] == []
