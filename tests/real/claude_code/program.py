"""The real Claude Code from npm, run where it can reach nothing but the scripted model."""

import ctypes
import json
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from harnessd.testing.model import Call, Reply, Rule
from tests.conductor.agent import Agent
from tests.real.programs import apt, npm

VERSION = "2.1.358"
KEY = "sk-ant-made-up-key-0123456789abcdef"
_OAUTH = {"accessToken": KEY, "expiresAt": 4e12, "scopes": ["user:inference"], "subscriptionType": "pro"}
LOGGED_IN = json.dumps({"claudeAiOauth": _OAUTH})
ECHO = Rule(replies=["You said: {{prompt}}"])
_CLONE_NEWNET = 0x40000000


def install():
    apt("tmux", "iproute2", "bubblewrap", "util-linux")
    folder = npm(f"claude-{VERSION}", f"@anthropic-ai/claude-code@{VERSION}")
    return next(folder.glob("node_modules/@anthropic-ai/claude-code-linux-*/claude"))


@contextmanager
def only_loopback():
    """Moves this thread, and so all that it starts, into a new network namespace."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outside:
        assert libc.unshare(_CLONE_NEWNET) == 0, "these tests need root, for a network namespace"
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            assert_cut_off()
            yield
        finally:
            libc.setns(outside.fileno(), _CLONE_NEWNET)


def assert_cut_off():
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    assert [link["ifname"] for link in links if link] == ["lo"]


def use_claude(harness, model, program):
    assert_cut_off()
    settings = {"program": program, "base_url": model.url, "key": f"literal:{KEY}"}
    if "transcription" in harness.settings:
        harness.configure(transcription={"base_url": model.url})
    # Tiers stay only where there is a choice between them.
    has_choice = len(harness.settings.get("models", {}).get("tiers", {})) > 1
    harness.configure(**({} if has_choice else {"models": None}))
    harness.configure(llm=None, turn={"runtime": "claude"}, claude=settings)


def calling(name, **arguments):
    return Reply(calls=[Call(name, arguments)])


class Claude(Agent):
    def __init__(self, harness, model, program):
        super().__init__(harness, model)
        self.home = harness.state_dir / "claude"
        use_claude(harness, model, program)

    def answer(self, text, participant="alice"):
        turn = self.finished(self.say(text, participant))
        assert turn["state"] == "done", turn["detail"]
        return self.call("TurnDetail", turn=turn["id"])["answer"]

    def failure(self, text):
        turn = self.finished(self.say(text))
        assert turn["state"] == "failed"
        return turn["detail"]

    def tmux(self, *command):
        """What this prints on each of the harness's servers."""
        commands = (["tmux", "-S", server, *command] for server in self.home.glob("tmux-*.sock"))
        return "".join(subprocess.run(each, capture_output=True, text=True).stdout for each in commands)

    def panes(self):
        """The process of each pane, by the name of its tmux session."""
        listed = self.tmux("list-panes", "-a", "-F", "#{session_name} #{pane_pid}")
        return {name: int(pid) for name, pid in map(str.split, listed.splitlines())}

    def processes(self):
        """tmux and bubblewrap, which name this harness's folder, and Claude, which names its session."""
        marks = [str(self.home), *(folder.name for folder in self.home.glob("sessions/*"))]
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if any(os.fsencode(mark) in (process / "cmdline").read_bytes() for mark in marks):
                    found.append(int(process.name))
        return found

    def last_text_in_transcript(self):
        (path,) = self.home.glob("sessions/*/projects/*/*.jsonl")
        said = [
            record
            for record in map(json.loads, path.read_bytes().splitlines())
            if record["type"] == "assistant"
        ]
        return [
            block["text"] for record in said for block in record["message"]["content"] if "text" in block
        ][-1]
