"""What the story's person does in the TUI and over A2A."""

import base64
import json
from contextlib import contextmanager

from tests.tui.terminal import Terminal, ctrl
from tests.web.test_a2a import send

ZONE = "Asia/Tokyo"


class AtTheTerminal:
    def __init__(self, terminal, folder):
        self._terminal, self._folder = terminal, folder
        self.say, self.sees, self.is_told = terminal.say, terminal.shows, terminal.shows

    def approve(self):
        self.sees("Ctrl+Y approve")
        self._terminal.type(ctrl("y"))

    def gets(self, name, content):
        self.say("/save")
        saved = self._folder / name
        self._terminal.wait(lambda: saved.exists() and saved.read_bytes() == content, name)

    def speak(self, words):
        (self._folder / "voice.ogg").write_bytes(words)
        self.say("/attach voice.ogg")


class OverA2a:
    def __init__(self, rig, who):
        self._rig, self._who = rig, who

    def say(self, said, **fields):
        metadata = {"participant_id": self._who, "time_zone": ZONE}
        self._last = send(self._rig, said, contextId=f"of-{self._who}", metadata=metadata, **fields)

    def sees(self, *texts):
        shown = "\n".join(part.get("text", "") for part in self._parts())
        assert all(text in shown for text in texts), shown

    def approve(self):
        self.say("approve", taskId=self._last["id"])

    def gets(self, name, content):
        files = {part["filename"]: base64.b64decode(part["raw"]) for part in self._parts() if "raw" in part}
        assert files == {name: content}

    def speak(self, words):
        self.say(
            [{"raw": base64.b64encode(words).decode(), "filename": "voice.ogg", "mediaType": "audio/ogg"}]
        )

    def is_told(self, text):
        params = {"contextId": f"of-{self._who}"}
        call = {"jsonrpc": "2.0", "id": 1, "method": "harnessd/WatchChat", "params": params}
        with self._rig.http.stream(
            "POST", "/a2a", json=call, headers={"X-Participant-Id": self._who}
        ) as stream:
            assert any(json.dumps(text)[1:-1] in line for line in stream.iter_lines())

    def _parts(self):
        last = self._last
        holders = (last, last.get("status", {}).get("message", {}), *last.get("artifacts", ()))
        return [part for holder in holders for part in holder.get("parts", ())]


@contextmanager
def person_at(front_end, rig, folder):
    """The TUI saves files in the current directory, which must be `folder`."""
    if front_end == "a2a":
        yield OverA2a(rig, front_end)
        return
    remote = ["--url", rig.link] if front_end == "remote-tui" else []
    environment = rig.harness.environment | {"TZ": ZONE}
    with Terminal(environment, "--participant", front_end, *remote, size=(100, 50)) as terminal:
        terminal.shows("#1 idle")
        yield AtTheTerminal(terminal, folder)
