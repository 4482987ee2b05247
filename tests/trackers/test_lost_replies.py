"""A reply that its service has not taken for a week."""

import pytest

from tests.support import wait_until

WEEK = 7 * 24 * 3600


@pytest.fixture
def number(rig, hub):
    """Of an issue whose answer is stuck. The conductor is stopped."""
    hub.faults[r"POST .*/comments"] = (403, {"message": "Locked"})
    number, opened = hub.open_issue("@agent-bot hello")
    rig.deliver(opened)
    wait_until(lambda: "is stuck" in rig.problems())
    rig.stop("conductor")
    return number


def test_one_that_is_given_up_stays_a_problem_for_a_day(rig, hub, number):
    rig.change(f"UPDATE outbox SET created_at = created_at - {WEEK}, attempts = 170, not_before = 0")
    rig.start("conductor")
    wait_until(lambda: "lost reply" in rig.problems())
    rig.restart("conductor")
    assert f"harnessctl report {rig.turns(number)[0].id}" in rig.problems()
    assert rig.change("SELECT not_before > strftime('%s') + 80000 FROM outbox") == [(1,)]
    rig.stop("conductor")
    rig.change("UPDATE outbox SET not_before = 0")
    hub.faults.clear()
    rig.start("conductor")
    rig.settle()
    assert (rig.problems(), hub.answers(number)) == ("", [])


def test_one_failure_after_a_week_without_a_conductor_does_not_end_it(rig, hub, number):
    rig.change(
        f"UPDATE outbox SET created_at = created_at - {WEEK}, attempts = 0, not_before = 0, error = ''"
    )
    rig.start("conductor")
    wait_until(lambda: "is stuck" in rig.problems())
    hub.faults.clear()
    rig.settle()
    assert len(hub.answers(number)) == 1
