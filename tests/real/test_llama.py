"""The built-in loop against llama.cpp. The model is tiny: this tests the wire, not the agent."""

import pytest

from harnessd.agent.messages import Message
from harnessd.agent.model import Request
from harnessd.errors import ContextOverflow
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import Reply, Rule, ScriptedModel
from tests.conductor.agent import Agent
from tests.model.test_client import using
from tests.real.llama import llama_server


@pytest.fixture(scope="module")
def llama():
    with TemporaryHarness() as place, llama_server(place.reserve_address(), place.root / "llama.log") as url:
        yield url


@pytest.fixture
def agent(harness):
    with ScriptedModel([Rule(regex="Run: (.*)", replies=[Reply(bash="{{1}}"), "Done."])]) as model:
        yield Agent(harness, model)


def test_a_turn_streams_and_its_tokens_are_counted(agent, llama):
    agent.harness.configure(llm={"base_url": llama})
    agent.start()
    turn = agent.say("Write three sentences about the sea.")
    updates = list(agent.harness.conductor.stream("WatchTurn", turn=turn, participant="alice"))
    answer = updates[-1]["answer"]
    shown = {entry["text"] for update in updates for entry in update["entries"] if entry["state"] == "live"}
    assert len(answer.split()) > 5
    assert any(text and text != answer and answer.startswith(text) for text in shown)
    assert agent.turn()["tokens"] > 100


def test_a_tool_call_runs_and_its_result_goes_back(agent, llama):
    (agent.directory / "seen.txt").touch()
    agent.start()
    # So small a model makes a call only after examples, which the scripted one puts into the history.
    for command in ("date", "pwd", "whoami"):
        agent.finished(agent.say(f"Run: {command}"))
    agent.harness.configure(llm={"base_url": llama}, turn={"max_rounds": 2})
    agent.harness.restart("conductor")
    turn = agent.finished(agent.say("Run: ls"))
    use = agent.call("TurnDetail", turn=turn["id"])["tools"][0]
    assert (use["tool"], use["text"], use["result"].strip(), turn["rounds"]) == ("bash", "ls", "seen.txt", 2)


def test_a_context_overflow_is_recognised(llama):
    with pytest.raises(ContextOverflow):
        using(llama, lambda client: client.complete(Request("any", [Message("user", "word " * 3000)])))
