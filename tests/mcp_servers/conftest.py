import pytest

from harnessd.testing.model import ScriptedModel
from tests.conductor.agent import Agent
from tests.mcp_servers.using import NOTES


@pytest.fixture
def agent(harness):
    with ScriptedModel(["Hello."]) as model:
        harness.configure(mcp={"notes": {"command": NOTES, "allow": ["*"]}})
        yield Agent(harness, model)
