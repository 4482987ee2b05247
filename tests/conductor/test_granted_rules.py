import pytest

from harnessd.config.tools import Bash
from harnessd.gate.judge import judge_command
from harnessd.testing.model import Reply


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("pytest -x tests/a.py 2>&1 | tail -5", ["pytest *"]),
        ("cd app && .venv/bin/python -m pytest -q", [".venv/bin/python -m pytest *"]),
        ("timeout 60 npm run test -- --watch=false", ["npm run test *"]),
        ("uv run pytest; git commit -m 'Mend it'", ["uv run pytest *", "git commit *"]),
        ("python3 -c 'print(1)'", []),
        ("bash -c pytest", []),
        ("env pytest", []),
        ("pytest && rm -rf build", []),
        ("git reset --hard", []),
        ("pytest > log", []),
        ("sed -i s/a/b/ file", []),
        ("$program", []),
    ],
)
def test_a_command_has_an_obvious_rule_only_where_that_says_what_runs(command, rules):
    verdict = judge_command(command, Bash(), "default")
    assert (verdict.decision, list(verdict.rules)) == ("ask", rules)


def test_a_granted_rule_holds_for_its_conversation_alone(agent, harness):
    agent.replies(
        Reply(bash="touch a"), Reply(bash="touch b | wc -l"), Reply(bash="touch c && mkdir d"), "Done."
    )
    agent.start()
    agent.say("Go")
    agent.prompt()
    assert "(--rule allows: touch *)" in harness.run("harnessctl", "approvals").stdout
    assert agent.call("Asks")["asks"][0]["grants"]["rule"] == "Allow touch * in this conversation"
    harness.ctl("approve", "--rule", agent.prompt()["id"])
    third = agent.prompt()
    assert third["text"] == "touch c && mkdir d" and (agent.directory / "b").exists()
    harness.ctl("reject", third["id"])
    agent.finished()
    agent.say("Go", "bob")
    assert agent.prompt()["text"] == "touch a"
