from concurrent.futures import ThreadPoolExecutor

import pytest

from harnessd.testing.model import Reply
from tests.conductor.test_once import once
from tests.trackers.stand_in import StandIn, now

KEY = "redmine-key"


class Redmine(StandIn):
    routes = (
        ("GET /users/current.json", "current_user"),
        ("GET /issues.json", "page"),
        (r"GET /issues/(\d+).json", "one"),
    )

    def __init__(self):
        super().__init__()
        self.issues = {}

    def add(self, number, task_class=None, age=100):
        field = {"id": 1, "name": "Task class", "value": task_class}
        issue = {"id": number, "subject": f"Job {number}", "custom_fields": [field], "journals": []}
        self.issues[number] = issue | {"updated_on": now(-age)}

    def refusal(self, request):
        return None

    def current_user(self, request):
        known = request.headers["X-Redmine-API-Key"] == KEY
        return (200, {"user": {"id": 9, "login": "agent"}}) if known else (401, b"")

    def page(self, request):
        offset = int(request.query["offset"])
        return 200, {
            "issues": list(self.issues.values())[offset : offset + 100],
            "total_count": len(self.issues),
        }

    def one(self, request, number):
        return 200, {"issue": self.issues[number]}


@pytest.fixture
def redmine(agent, harness):
    with Redmine() as redmine:
        harness.configure(
            intake={"url": redmine.url, "key": f"literal:{KEY}", "class_field": "Task class"},
            models={"classes": {"general": "standard", "triage": "cheap"}, "tiers": {"cheap": "modeltwo"}},
        )
        yield redmine


def test_each_issue_runs_once_with_its_class_until_it_changes(agent, redmine):
    redmine.add(1)
    redmine.add(2, "triage")
    assert once(agent).returncode == 0
    assert "modeltwo" in once(agent, "--dry-run").stdout
    assert once(agent).returncode == 0
    assert "Nothing to do" in once(agent).stdout
    assert [request.model for request in agent.model.requests] == ["modelone", "modeltwo"]
    redmine.add(1, age=0)
    once(agent)
    assert "Job 1" in agent.model.requests[2].prompt and len(agent.reports()) == 3


def test_a_wrong_key_is_an_intake_failure(agent, harness, redmine):
    redmine.add(1)
    harness.configure(intake={"key": "literal:wrong-key"})
    done = once(agent)
    assert done.returncode == 3 and "wrong-key" not in done.stderr and not agent.model.requests


def test_an_unknown_class_fails_hard_but_does_not_block_the_next_issue(agent, redmine):
    redmine.add(1, "urgent")
    redmine.add(2)
    done = once(agent)
    assert done.returncode == 2 and "general, triage" in done.stderr and not agent.model.requests
    assert once(agent).returncode == 0 and "Job 2" in agent.model.requests[0].prompt


@pytest.mark.parametrize("status", [503, 401])
def test_an_issue_is_not_lost_to_a_failing_model(agent, redmine, status):
    redmine.add(1)
    agent.replies(Reply(status=status, error="not now", times=1), "Done.")
    assert [once(agent).returncode for _ in range(2)] == [4, 0]
    assert "Done." in agent.latest_report()


def test_runs_side_by_side_never_take_the_same_issue(agent, redmine):
    redmine.add(1)
    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(once, [agent] * 3)] == [0, 0, 0]
    assert len(agent.model.requests) == len(agent.reports()) == 1
