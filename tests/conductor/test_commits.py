import sqlite3
from contextlib import closing

from harnessd.agent.tools import ToolResult, ToolSpec, Verdict
from harnessd.conductor.engine.running import StoredTurn
from harnessd.testing.model import Call, Reply
from tests.conductor.in_process import serving


class Look:
    """Notes what another process would find in the database while it runs."""

    spec = ToolSpec("look", "Look.", {"type": "object", "properties": {}})
    text = scope = "Look"

    def __init__(self, path, commits):
        self._path, self._commits = path, commits
        self.seen = []

    def parse(self, arguments):
        return self

    def judge(self, mode):
        return Verdict("allow", "it only looks")

    async def run(self, mode):
        with closing(sqlite3.connect(self._path)) as connection:
            states = [state for (state,) in connection.execute("SELECT state FROM tool_uses ORDER BY id")]
            (messages,) = connection.execute("SELECT count(*) FROM messages").fetchone()
        self.seen.append((len(self._commits), states, messages))
        return ToolResult(f"Look {len(self.seen)}")


def test_a_round_takes_two_commits_and_its_call_runs_only_once_stored(agent, monkeypatch):
    commits, write = [], StoredTurn.write
    monkeypatch.setattr(StoredTurn, "write", lambda turn: commits.append(1) or write(turn))
    look = Look(agent.harness.database_path, commits)
    agent.replies(*[Reply(calls=[Call("look")])] * 3, "Seen.")
    with serving(agent.harness, tools=lambda turn: [look]):
        agent.say("Look")
        assert agent.finished()["state"] == "done"
    _, second, third = look.seen
    assert second[1:] == (["done", "started"], 4)
    assert third == (second[0] + 2, ["done", "done", "started"], 6)


def test_a_tool_that_crashes_while_judged_does_not_cost_the_reply(agent):
    look = Look(agent.harness.database_path, [])
    verdicts = [Verdict("allow", "mended"), None, None]
    look.judge = lambda mode: verdicts.pop() or 1 / 0
    agent.replies(Reply(calls=[Call("look")]), "Seen.")
    with serving(agent.harness, tools=lambda turn: [look]):
        agent.say("Look")
        assert agent.finished()["state"] == "done"
    assert len(look.seen) == 1 and len(agent.model.requests) == 2
