"""What the engine counts and tells the model is the same with Claude Code."""

import json

import pytest

from harnessd.agent.tools import ToolResult, ToolSpec, Verdict
from harnessd.testing.model import Call, Reply, Rule
from tests.conductor.in_process import serving

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_cached_tokens_and_dollars_are_counted(claude):
    usage = {"input_tokens": 10_000, "cached_tokens": 9000, "output_tokens": 100}
    claude.replies(Reply(bash="true", **usage), Reply("Done.", **usage))
    claude.harness.configure(models={"tiers": {"standard": "claude-sonnet-4-5"}})
    claude.start(mode="auto")
    turn = claude.finished(claude.say("Run it"))
    assert (turn["cached_tokens"], turn["cost"]) == (18_000, pytest.approx(2 * (0.003 + 0.0027 + 0.0015)))


def test_a_web_search_is_counted(claude):
    search, done = (
        Reply(**reply, input_tokens=90, output_tokens=10)
        for reply in ({"calls": [Call("WebSearch", {"query": "tides"})]}, {"text": "Done"})
    )
    claude.model.script = [Rule("Look", replies=[search, done]), Rule(replies=["tide " * 800])]
    claude.start()
    claude.say("Look it up")
    claude.harness.ctl("approve", claude.prompt()["id"])
    assert claude.finished()["tokens"] > 200 + 800


def test_a_repeated_call_is_named_and_ends_the_turn(claude):
    claude.replies(Reply(bash="ls"))
    claude.start()
    turn = claude.finished(claude.say("Loop"))
    assert (turn["state"], turn["rounds"]) == ("limited", 8)
    assert "the same call 3 times" in json.dumps(claude.model.requests[3].body)


def test_reading_a_long_file_in_parts_is_no_repeat(claude):
    (claude.directory / "long").write_text("line\n" * 20)
    parts = [
        Call("Read", {"file_path": str(claude.directory / "long"), "offset": n, "limit": 1})
        for n in range(1, 5)
    ]
    claude.replies(*(Reply(calls=[part]) for part in parts), "Read.")
    claude.start()
    assert claude.finished(claude.say("Read"))["rounds"] == 5
    assert "the same call" not in json.dumps(claude.model.requests[-1].body)


def test_after_a_stop_claude_is_given_what_the_user_saw(claude):
    claude.model.script = ["Option one is tea.\nOption {{hold}}two", "Tea it is."]
    claude.start()
    turn = claude.say("Options?")
    for update in claude.harness.conductor.stream("WatchTurn", turn=turn, participant="alice"):
        if any("tea." in entry["text"] for entry in update["entries"]):
            break
    claude.say("/stop")
    claude.finished(claude.say("The first"))
    assert "Option one is tea." in json.dumps(claude.model.requests[-1].body)


class Camera:
    spec = ToolSpec("camera", "Takes a picture.", {"type": "object", "properties": {}})
    text = scope = "Take a picture"

    def parse(self, arguments):
        return self

    def judge(self, mode):
        return Verdict("allow", "it only looks")

    async def run(self, mode):
        return ToolResult("Taken", images=(f"data:image/png;base64,{PIXEL}",))


def test_a_tools_image_reaches_the_model(claude):
    claude.replies(Reply(calls=[Call("mcp__harnessd__camera")]), "Seen.")
    with serving(claude.harness, tools=lambda turn: [Camera()]):
        assert claude.finished(claude.say("Look"))["state"] == "done"
    assert '"media_type": "image/png"' in json.dumps(claude.model.requests[-1].body)
