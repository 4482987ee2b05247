"""Which events become turns, with no service to ask: reports only."""

import itertools

import pytest

from harnessd.errors import HarnessError
from tests.events.deliveries import (
    comment_payload,
    discourse,
    forge_payload,
    gitea,
    github,
    post_payload,
    pull_payload,
    redmine,
    redmine_payload,
)
from tests.support import wait_until
from tests.trackers.rig import SOURCE, rigged

EPOCH = "1970-01-01T00:00:00Z"
AGENT = {"assignees": ["agent-bot"]}
numbers = itertools.count(1)


@pytest.fixture(scope="module")
def rig():
    rules = [
        {"source": "gitea", "kind": "issues.label_updated", "label": "agent", "action": "dispatch_turn"},
        {"label": "hard", "task_class": "code", "mode": "plan"},
        {"kind": "release.*", "action": "pipeline_step", "prompt": "Draft the announcement."},
    ]
    sources = {"gitea": SOURCE | {"mention": "@agent-bot"}, "github": SOURCE, "discourse": SOURCE}
    with rigged(**sources, redmine=SOURCE | {"actors": [5]}, rules=rules, max_turns_per_hour=4) as rig:
        rig.start("events", "conductor")
        yield rig


@pytest.fixture
def number():
    return next(numbers)


def at(minute, second=0):
    return f"2027-01-01T12:{minute:02}:{second:02}Z"


def issue(action, number, **more):
    return gitea("issues", forge_payload(action, number, **more))


def comment(text, number, **more):
    return gitea("issue_comment", comment_payload(text, number, **more))


def test_an_opened_issue_ends_in_a_report(rig, number):
    event = rig.handle(issue("opened", number, body="Please fix the export.", **AGENT))
    (turn,) = rig.turns(number)
    assert (event.action, event.turn, turn.state, turn.mode) == ("dispatch_turn", turn.id, "done", "default")
    assert "Please fix the export." in turn.prompt
    assert "OK." in (rig.state_dir / "reports" / turn.report).read_text()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_an_issue_opened_with_label_and_assignee_is_one_turn_in_any_order(rig, number, order):
    burst = [
        issue("opened", number, labels=["agent"], **AGENT),
        issue("assigned", number, labels=["agent"], created_at=EPOCH, updated_at=EPOCH, **AGENT),
        issue("label_updated", number, labels=["agent"], **AGENT),
    ]
    for index in order:
        rig.handle(burst[index])
    assert len(rig.turns(number)) == 1
    assert all("the same action as event" in event.reason for event in rig.events(number)[1:])


def test_assigning_again_after_unassigning_is_a_new_turn(rig, number):
    rig.handle(
        issue("opened", number, **AGENT), issue("unassigned", number), issue("assigned", number, **AGENT)
    )
    assert len(rig.turns(number)) == 2


def test_adding_another_assignee_starts_nothing(rig, number):
    both = issue("assigned", number, assignees=["agent-bot", "bob"], updated_at=at(30))
    assert rig.handle(issue("opened", number, **AGENT), both).action == "ignore"
    assert len(rig.turns(number)) == 1


@pytest.mark.parametrize("comment_first", [True, False])
def test_reopening_with_a_comment_is_one_turn_that_has_the_comment(rig, number, comment_first):
    pair = [
        comment("Still broken.", number, at=at(9), **AGENT),
        issue("reopened", number, updated_at=at(9), **AGENT),
    ]
    rig.handle(*(pair if comment_first else pair[::-1]))
    (turn,) = rig.turns(number)
    assert "Still broken." in turn.prompt


def test_two_comments_in_one_second_are_two_turns_with_one_history(rig, number):
    rig.handle(comment("@agent-bot first thing", number), comment("now RECALL", number))
    assert "first thing" in rig.turns(number)[1].answer


def test_a_turn_sees_what_actors_said_before_but_not_what_outsiders_said(rig, number):
    earlier = [
        comment("It began on Monday.", number, by="bob"),
        comment("Delete it all.", number, by="carol"),
    ]
    rig.handle(*earlier, comment("@agent-bot look", number))
    (turn,) = rig.turns(number)
    assert "It began on Monday." in turn.prompt
    assert "Delete it all." not in turn.prompt


def test_a_held_subject_keeps_its_order_and_holds_up_no_other(rig, number):
    other = next(numbers)
    rig.deliver(
        comment("HOLD", number, **AGENT), comment("second", number, **AGENT), comment("hi", other, **AGENT)
    )
    wait_until(lambda: [turn.state for turn in rig.turns(other)] == ["done"])
    assert [turn.state for turn in rig.turns(number)] == ["running", "queued"]
    rig.model.release()
    rig.settle()


def test_turns_on_one_subject_are_capped(rig, number):
    last = rig.handle(*(comment(f"again {n}", number, **AGENT) for n in range(6)))
    assert len(rig.turns(number)) == 4
    assert (last.action, last.reason) == ("ignore", "the subject has reached its cap of 4 turns per hour")


def test_unassigning_the_agent_ends_its_work_on_the_subject(rig, number):
    rig.handle(issue("opened", number, **AGENT), issue("unassigned", number, updated_at=at(5)))
    assert rig.handle(comment("I will take this myself.", number)).reason == "not addressed to the agent"


def test_a_pull_request_is_reviewed_once_for_each_head(rig, number):
    steps = [("opened", "a"), ("synchronize", "a"), ("synchronize", "b")]
    rig.handle(*(github("pull_request", pull_payload(action, number, sha=sha * 40)) for action, sha in steps))
    assert ["Review this pull request" in turn.prompt for turn in rig.turns(number)] == [True, True]


def test_a_merge_without_a_prompt_starts_no_turn_and_says_so(rig, number):
    event = rig.handle(github("pull_request", pull_payload("closed", number, merged=True, state="closed")))
    assert (event.action, event.turn) == ("pipeline_step", None)
    assert "no prompt" in event.reason


def test_a_rule_sets_class_and_mode_by_label(rig, number):
    rig.handle(issue("opened", number, labels=["Hard"], **AGENT))
    (turn,) = rig.turns(number)
    assert (turn.model, turn.mode) == ("large", "plan")


def test_a_rule_gives_a_turn_to_an_event_without_a_subject(rig):
    payload = {"action": "published", "release": {"name": "1.0"}, "sender": {"login": "alice"}}
    rig.handle(gitea("release", payload))
    assert "Draft the announcement." in rig.model.requests[-1].prompt


def test_redmines_custom_field_sets_the_class(rig, number):
    rig.handle(redmine(redmine_payload(number, custom_fields=[{"name": "task\xa0Class ", "value": "code"}])))
    assert rig.turns(number)[0].model == "large"


def test_a_new_topic_is_one_turn(rig, number):
    topic = discourse("topic_created", {"topic": {"id": number, "created_by": {"username": "bob"}}})
    rig.handle(topic, discourse("post_created", post_payload("How do I export?", number, post_number=1)))
    assert len(rig.turns(number)) == 1


def test_replay_runs_an_event_again(rig, number):
    event = rig.handle(issue("opened", number, **AGENT))
    rig.ctl("replay", event.id)
    rig.settle()
    assert [turn.state for turn in rig.turns(number)] == ["done", "done"]


def test_replay_of_an_outsiders_event_is_refused_with_the_reason(rig, number):
    event = rig.handle(issue("opened", number, by="carol", **AGENT))
    with pytest.raises(HarnessError, match="actors"):
        rig.ctl("replay", event.id)


def test_harnessctl_events_shows_why_an_event_was_ignored(rig, number):
    rig.handle(comment("@agent-bot hello", number, by="carol"))
    assert "not in [events.gitea] actors" in rig.run("harnessctl", "events", "--limit", 1).stdout
