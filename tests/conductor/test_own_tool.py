from harnessd.agent.tools import ToolResult, ToolSpec, Verdict
from harnessd.testing.model import Call, Reply
from tests.conductor.in_process import serving


class Doorbell:
    spec = ToolSpec("ring", "Ring the doorbell.", {"type": "object", "properties": {}})
    text = scope = "Ring the doorbell"

    def parse(self, arguments):
        return self

    def judge(self, mode):
        return Verdict("ask", "it wakes the house")

    async def run(self, mode):
        return ToolResult("Ding dong")


def test_a_tool_from_outside_the_source_passes_the_gate_and_an_approval(agent):
    agent.replies(Reply(calls=[Call("ring")]), "Rung.")
    with serving(agent.harness, tools=lambda turn: [Doorbell()]):
        agent.say("Ring")
        prompt = agent.prompt()
        assert prompt["reason"] == "it wakes the house"
        agent.call("Decide", prompt=prompt["id"], approve=True, participant="alice")
        assert agent.finished()["state"] == "done"
    assert agent.model.requests[-1].body["messages"][-1]["content"] == "Ding dong"
