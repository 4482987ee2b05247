import pytest

from tests.checkouts.script import SCRIPT
from tests.trackers.github import TOKEN, GitHub
from tests.trackers.rig import SOURCE, rigged


@pytest.fixture
def hub(tmp_path):
    with GitHub(tmp_path / "github") as hub:
        yield hub


@pytest.fixture
def idle_rig(hub):
    """Not started yet."""
    with rigged(github=SOURCE | {"url": hub.url, "token": f"literal:{TOKEN}", "poll_seconds": 0}) as rig:
        rig.model.script = SCRIPT
        # No conflict starts a turn, so that the tests can ask for each step.
        rig.configure(turn={"max_rounds": 4}, events={"github": {"max_check_fixes": 0}})
        yield rig


@pytest.fixture
def rig(idle_rig):
    idle_rig.start("events", "conductor")
    idle_rig.wait_for_account()
    return idle_rig
