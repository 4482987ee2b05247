import pytest

from harnessd.testing.model import ScriptedModel
from tests.conductor.agent import Agent


@pytest.fixture
def agent(harness):
    with ScriptedModel(["Hello."]) as model:
        yield Agent(harness, model)
