"""The real Claude Code from npm, run where it can reach nothing but the scripted model."""

import ctypes
import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.conductor.agent import Agent
from tests.real.programs import apt, npm

VERSION = "2.1.358"
KEY = "sk-ant-made-up-key-0123456789abcdef"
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
            assert "lo" in dict(socket.if_nameindex()).values()
            assert not subprocess.check_output(["ip", "route"])
            yield
        finally:
            libc.setns(outside.fileno(), _CLONE_NEWNET)


def settings(program, url):
    return {"program": program, "base_url": url, "key": f"literal:{KEY}"}


class Claude(Agent):
    def __init__(self, harness, model, program):
        super().__init__(harness, model)
        self.home = harness.state_dir / "claude"
        harness.configure(
            llm=None, models=None, turn={"runtime": "claude"}, claude=settings(program, model.url)
        )

    def answer(self, text, participant="alice"):
        turn = self.finished(self.say(text, participant))
        assert turn["state"] == "done", turn["detail"]
        return self.call("TurnDetail", turn=turn["id"])["answer"]

    def failure(self, text):
        turn = self.finished(self.say(text))
        assert turn["state"] == "failed"
        return turn["detail"]

    def panes(self):
        """The process of each pane, by the name of its tmux session."""
        command = ["tmux", "-S", "tmux.sock", "list-panes", "-a", "-F", "#{session_name} #{pane_pid}"]
        listed = subprocess.run(command, cwd=self.home, capture_output=True, text=True).stdout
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
