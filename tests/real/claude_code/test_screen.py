"""The read-only views of a pane."""

import json
import os
import signal
import subprocess
import sys

import pytest

from harnessd.testing.kit.fakes import FakeFactory
from tests.support import wait_until


@pytest.fixture
def telegram(claude):
    """A fake in Claude's network namespace."""
    with FakeFactory() as fakes, fakes.fake() as fake:
        yield fake


def test_screen_shows_the_attached_conversation_or_the_slot_asked_for(claude):
    claude.start()
    claude.answer("First")
    claude.say("/session new")
    assert "no open pane" in claude.harness.run("harnessctl", "screen", 2).stderr
    claude.answer("Second")
    wait_until(lambda: "You said: Second" in claude.harness.run("harnessctl", "screen").stdout)
    assert "You said: First" in claude.harness.ctl("screen", 1)[0]["text"]
    assert "no such conversation" in claude.harness.run("harnessctl", "screen", 3).stderr


def test_follow_outlasts_a_closed_pane_and_ends_with_the_conversation(claude):
    claude.harness.configure(claude={"max_idle_panes": 0})
    claude.start()
    claude.say("/status")
    command = [sys.executable, "-m", "harnessd.harnessctl", "--json", "screen", "--follow"]
    with subprocess.Popen(command, env=claude.harness.environment, stdout=subprocess.PIPE) as follower:
        try:
            frames = (json.loads(line)["text"] for line in follower.stdout)
            assert next(frames) == ""
            for word in ("One", "Two"):
                claude.replies("{{prompt}} line\n{{hold}}")
                claude.say(word)
                assert any(f"{word} line" in frame for frame in frames)
                claude.model.release()
                assert "" in frames
            claude.say("/clear")
            assert follower.wait(60) == 1
        finally:
            follower.kill()


def test_the_screen_and_the_reason_for_a_failure_reach_telegram(claude, telegram):
    bot = {"api_url": telegram.url, "token": f"literal:{telegram.token}", "users": [1000]}
    claude.harness.configure(telegram=bot)
    claude.start()
    user = telegram.user(1000)
    user.send("Hello")
    user.expect_shown("You said: Hello", timeout=60)
    user.send("/screen")
    (shown,) = user.expect_shown("🖥 #1", timeout=60)
    assert "❯ Hello" in shown.formatted("pre")[0]
    claude.replies("Half\n{{hold}}")
    user.send("More")
    claude.model.wait_for_hold()
    os.kill(*claude.panes().values(), signal.SIGKILL)
    user.expect_shown("ended unexpectedly", timeout=60)
