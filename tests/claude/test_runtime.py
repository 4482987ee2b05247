"""What needs no Claude Code. The real program is run by tests/real/claude_code."""

import pytest

from harnessd.config import load_config
from harnessd.errors import ConfigError
from tests.conductor.agent import Agent


def test_a_missing_program_fails_the_turn_and_is_named(harness, model):
    agent = Agent(harness, model)
    harness.configure(claude={"program": "./not-installed"})
    agent.start(runtime="claude")
    turn = agent.finished(agent.say("Hello"))
    assert turn["state"] == "failed"
    assert "./not-installed" in turn["detail"]
    assert "no open pane" in harness.run("harnessctl", "screen").stderr


def test_the_files_of_ended_conversations_are_removed_at_the_start(harness):
    (left := harness.state_dir / "claude/sessions/ended").mkdir(parents=True)
    harness.configure(turn={"runtime": "claude"})
    harness.start("conductor")
    assert not left.exists()


@pytest.mark.parametrize("section", [{"key": "env:A", "token": "env:B"}, {"env": {"A;B": "x"}}])
def test_a_bad_section_is_refused(harness, section):
    harness.configure(claude=section)
    with pytest.raises(ConfigError, match=r"\[claude\]"):
        load_config(harness.config_path)
