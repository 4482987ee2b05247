"""Who may do what, on the control socket."""

import os

import pytest

from harnessd.ctl.client import Refused

ACTIONS = {
    "Say": {"text": "Hello"},
    "Press": {"data": "sess:new"},
    "WatchChat": {},
    "WatchTurn": {"turn": 1},
    "OwnAsks": {},
    "StopOwnTurn": {"turn": 1},
    "Stop": {"turn": 1},
    "Replay": {"turn": 1},
    "Decide": {"prompt": 1, "approve": True},
    "Answer": {"prompt": 1, "text": "red"},
}


def refusal(rig, method, **parameters):
    conductor = rig.harness.conductor
    with pytest.raises(Refused) as caught:
        next(conductor.stream(method, **parameters)) if "Watch" in method else conductor.call(
            method, **parameters
        )
    return caught.value.name.rpartition(".")[2], str(caught.value)


@pytest.mark.parametrize("method", ACTIONS)
def test_nothing_is_done_without_a_usable_participant(rig, method):
    for missing in (None, "", "  "):
        expected = ("NoParticipant", "no participant asserted")
        assert refusal(rig, method, participant=missing, **ACTIONS[method]) == expected
    for unusable in ("zoë", "a\nb", "a\x1b[2J", "a" * 129):
        assert refusal(rig, method, participant=unusable, **ACTIONS[method])[0] == "NoParticipant"


def test_a_stranger_can_neither_read_nor_act_on_a_conversation(rig, who):
    turn = rig.say("make secret", who, room=who)
    prompt = rig.prompt()["id"]
    for method, parameters in (
        ("WatchChat", {"room": who}),
        ("Say", {"room": who, "text": "/stop"}),
        ("Press", {"room": who, "data": f"ask:{prompt}:yes"}),
        ("OwnAsks", {"room": who}),
        ("WatchTurn", {"turn": turn}),
        ("StopOwnTurn", {"turn": turn}),
    ):
        assert refusal(rig, method, participant="stranger", **parameters)[0] == "NotAParticipant"
    assert "no longer applies" in refusal(rig, "Press", participant="stranger", data=f"ask:{prompt}:yes")[1]
    assert next(rig.harness.conductor.stream("WatchChat", participant="stranger"))["entries"] == []
    assert rig.turn(turn)["state"] == "waiting"


def test_the_operator_sees_and_answers_everything_and_the_log_has_id_and_uid(rig, who):
    turn = rig.say("make operated", who)
    prompt = rig.prompt()["id"]
    assert f"own:{who}" in [session["chat"] for session in rig.harness.ctl("sessions")]
    rig.harness.ctl("approve", prompt, "--participant", "operator")
    assert rig.finished(turn)["participant"] == who
    said, approved = rig.logged("chat.message")[-1], rig.logged("prompt.approved")[-1]
    assert (said["participant"], said["uid"]) == (who, os.getuid())
    assert (approved["participant"], approved["uid"]) == ("operator", os.getuid())
