"""A backup is restored after 0.1.0 had gone on answering."""

from harnessd.conductor.trackers.old_replies import old_key
from tests.trackers.stand_in import now


def old_reply(hub, number, key, by="agent-bot"):
    hub.comment(number, f"Answered.\n\n<!-- harnessd reply {key} -->", by=by, at=now(-500))


def test_each_old_reply_settles_one_request_and_the_rest_are_answered(idle_rig, hub):
    number, opened = hub.open_issue("First.", assignees=["agent-bot"], at=now(-900))
    requests = [opened, *(hub.comment(number, text, at=now(-800)) for text in ("Second.", "Third."))]
    for key, by in (
        ("a" * 12, "agent-bot"),
        ("b" * 12, "agent-bot"),
        ("c" * 12, "carol"),
        ("d" * 16, "agent-bot"),
    ):
        old_reply(hub, number, key, by)
    idle_rig.begin()
    idle_rig.handle(*requests)
    assert [turn.outcome for turn in idle_rig.turns(number)] == ["skipped", "skipped", "done"]


def test_the_old_reply_of_a_known_turn_settles_no_later_request(rig, hub):
    number, opened = hub.open_issue("First.", assignees=["agent-bot"], at=now(-900))
    rig.handle(opened)
    second = hub.comment(number, "Second.", at=now(-800))
    old_reply(hub, number, old_key(rig.turns(number)[0]))
    rig.handle(second)
    assert [turn.outcome for turn in rig.turns(number)] == ["done", "done"]


def test_a_turn_that_was_about_to_answer_does_not_do_so_again(rig, hub):
    number, opened = hub.open_issue("HOLD", assignees=["agent-bot"], at=now(-900))
    rig.deliver(opened)
    rig.model.wait_for_hold()
    old_reply(hub, number, old_key(rig.turns(number)[0]))
    rig.model.release()
    rig.settle()
    assert len(hub.answers(number)) == 1
