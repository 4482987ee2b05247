"""Long turns through a real LiteLLM proxy. It translates each of our APIs for a scripted model that is strict."""

import json

import pytest

from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.model import Call, Reply, Rule, Script, ScriptedModel
from tests.conductor.agent import Agent
from tests.real.litellm import KEY, litellm_proxy

UPSTREAMS = {
    "anthropic": "anthropic/claude-sonnet-4-6",
    "openai": "openai/gpt-5.2",
    "deepseek": "deepseek/deepseek-reasoner",
}
ROUNDS = 12


@pytest.fixture(scope="module")
def upstream():
    with ScriptedModel(["Hello."]) as model:
        yield model


@pytest.fixture(scope="module")
def proxy(upstream):
    models = {
        model: (model, upstream.url + "/v1" * (name != "anthropic")) for name, model in UPSTREAMS.items()
    }
    with TemporaryHarness() as place, litellm_proxy(place.reserve_address(), place.root, models) as url:
        yield url


@pytest.mark.parametrize(
    ("api", "provider"),
    [("chat", "anthropic"), ("chat", "deepseek"), ("messages", "anthropic"), ("responses", "openai")],
)
def test_a_long_turn_with_tools(harness, upstream, proxy, api, provider):
    calls = [[Call("bash", {"command": f"echo {n}{side}"}) for side in "ab"] for n in range(ROUNDS)]
    steps = [*(Reply("Next.", calls=each) for each in calls), "Last was {{result}}"]
    upstream.script = Script([Rule(replies=steps)], enforce=provider)
    upstream.requests.clear()
    agent = Agent(harness, upstream)
    harness.configure(
        llm={"base_url": proxy, "key": f"literal:{KEY}", "api": api},
        models={"tiers": {"standard": UPSTREAMS[provider]}},
    )
    agent.start(mode="auto")
    turn = agent.finished(agent.say("Count"))
    assert (turn["state"], turn["detail"], turn["rounds"]) == ("done", "", ROUNDS + 1)
    assert agent.call("TurnDetail", turn=turn["id"])["answer"].strip() == f"Last was {ROUNDS - 1}b"
    assert [request.refusal for request in upstream.requests] == [""] * (ROUNDS + 1)
    assert json.dumps(upstream.requests[-1].body).count("Thinking it over.") == ROUNDS
    assert turn["cached_tokens"] > 0.8 * turn["tokens"] and turn["cost"] > 0
    assert "calls a tool and takes its result" in harness.run("harnessd", "check").stdout
