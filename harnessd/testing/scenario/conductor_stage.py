"""A temporary harness with the scripted model, and the steps that reach past the chat into it."""

import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from harnessd.ctl.client import CONDUCTOR, Client, Unreachable
from harnessd.errors import HarnessError
from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.kit import ExpectationFailed, Message
from harnessd.testing.model import ScriptedModel
from harnessd.testing.scenario.forge import Forge
from harnessd.testing.scenario.stage import Stage, Step, UserStep

_LOG_CHARACTERS = 4000
_WORD = re.compile(r"\w+")


@dataclass(kw_only=True)
class ConductorStage(Stage):
    harness: TemporaryHarness
    model: ScriptedModel
    work: Path  # holds the directories that the agent may work in
    forge: Forge | None = None

    def report(self) -> str:
        return f"{super().report()}\nThe conductor's log:\n{self.harness.log('conductor')[-_LOG_CHARACTERS:]}"

    def wait_for(self, wanted: object, look: Callable[[], object], what: str) -> None:
        """Look again after each change in the conductor, until what is seen is `wanted`."""
        seen = None
        client = Client(CONDUCTOR, self.harness.conductor.path, self.telegram.timeout)
        changes: Any = client.stream("Changes")
        with suppress(Unreachable), closing(changes):
            for _ in changes:
                if (seen := look()) == wanted:
                    return
        raise ExpectationFailed(f"expected {what} to be {wanted!r}, but it is {seen!r}")

    def last_answer(self) -> str | None:
        """None while the newest turn has not ended."""
        conductor = self.harness.conductor
        turn = conductor.call("Turns", limit=1)["turns"][-1]
        if turn["state"] in ("queued", "running", "waiting"):
            return None
        return str(conductor.call("TurnDetail", turn=turn["id"])["answer"]).strip()


def _own(stage: Stage) -> ConductorStage:
    if not isinstance(stage, ConductorStage):
        raise HarnessError("this step needs a temporary harness")
    return stage


class Release(Step, frozen=True, kw_only=True):
    release: Annotated[str, Meta(description="Name a {{hold:NAME}} of the model's script.")]

    def run(self, stage: Stage) -> None:
        _own(stage).model.release(self.release)


class ExpectHold(Step, frozen=True, kw_only=True):
    expect_hold: str

    def run(self, stage: Stage) -> None:
        _own(stage).model.wait_for_hold(self.expect_hold, timeout=stage.telegram.timeout)


class Conductor(Step, frozen=True, kw_only=True):
    conductor: Literal["stop", "kill", "start"]

    def run(self, stage: Stage) -> None:
        getattr(_own(stage).harness, self.conductor)("conductor")


class ExpectChat(UserStep, frozen=True, kw_only=True):
    """The bot's last messages hold these texts, one each and in this order, and none has a cursor."""

    expect_chat: Annotated[list[str], Meta(min_length=1)]

    def run(self, stage: Stage) -> None:
        def ends_so(state: dict[str, Any]) -> bool:
            texts = [message["text"] for message in state["messages"] if message["from"] == "bot"]
            last = texts[-len(self.expect_chat) :]
            in_order = len(last) == len(self.expect_chat) and all(
                map(str.__contains__, last, self.expect_chat)
            )
            return in_order and not any("▌" in text for text in texts)

        self.actor(stage).wait_until(ends_so, f"the chat to end with {self.expect_chat}", self.timeout)


class ExpectStored(Step, frozen=True, kw_only=True):
    expect_stored: Annotated[str, Meta(description="Give the newest turn's whole answer.")]

    def run(self, stage: Stage) -> None:
        _own(stage).wait_for(self.expect_stored, _own(stage).last_answer, "the stored answer")


class ExpectWhole(UserStep, frozen=True, kw_only=True):
    """The chat ends with every word of the stored answer or the pending command, in order, as code or not."""

    expect_whole: Literal["answer", "command"]
    messages: Annotated[int, Meta(ge=1, description="The least number of messages that it takes.")] = 1

    def run(self, stage: Stage) -> None:
        source = self._source(_own(stage))
        blocks = source.split("```")[1::2] if self.expect_whole == "answer" else [source]
        words, code = _WORD.findall(source), _WORD.findall(" ".join(blocks))

        def is_whole(state: dict[str, Any]) -> bool:
            shown = [Message.of(message) for message in state["messages"] if message["from"] == "bot"]
            text = " ".join(message.text for message in shown)
            as_code = " ".join(block for message in shown for block in message.formatted("pre"))
            ends_with_it = _WORD.findall(text)[-len(words) :] == words and "▌" not in text
            return ends_with_it and _WORD.findall(as_code) == code and len(shown) >= self.messages

        self.actor(stage).wait_until(is_whole, f"the whole {self.expect_whole}", self.timeout)

    def _source(self, stage: ConductorStage) -> str:
        if self.expect_whole == "command":
            return str(stage.harness.conductor.call("Approvals")["prompts"][0]["text"])
        stage.wait_for(True, lambda: stage.last_answer() is not None, "the end of the turn")
        return stage.last_answer() or ""


class ExpectFile(Step, frozen=True, kw_only=True):
    expect_file: Annotated[str, Meta(description="Give a path that starts with one of `dirs`.")]
    lines: Annotated[list[str], Meta(description="An empty list wants no such file.")]

    def run(self, stage: Stage) -> None:
        path = _own(stage).work / self.expect_file
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        if lines != self.lines:
            raise ExpectationFailed(f"expected the lines {self.lines}, but they are {lines}")


class ExpectPulls(Step, frozen=True, kw_only=True):
    expect_pulls: Annotated[list[list[str]], Meta(description="Give each pull request's changed files.")]

    def run(self, stage: Stage) -> None:
        if not (forge := _own(stage).forge):
            raise HarnessError("this step needs a forge", "Set forge = true")
        if (found := forge.changed_files()) != self.expect_pulls:
            raise ExpectationFailed(f"expected pull requests of {self.expect_pulls}, but they are of {found}")


class ExpectSessions(Step, frozen=True, kw_only=True):
    expect_sessions: Annotated[
        list[dict[str, Any]], Meta(min_length=1, description="Name the keys to check.")
    ]

    def run(self, stage: Stage) -> None:
        def look() -> list[dict[str, Any]]:
            sessions = _own(stage).harness.conductor.call("Sessions")["sessions"]
            return [{key: session[key] for key in self.expect_sessions[0]} for session in sessions]

        _own(stage).wait_for(self.expect_sessions, look, "the roster")


class ExpectLog(Step, frozen=True, kw_only=True):
    expect_log: Annotated[str, Meta(description="Name an action of the audit log.")]
    count: int = 1

    def run(self, stage: Stage) -> None:
        def look() -> int:
            pages = _own(stage).harness.conductor.stream("Log", since=0.0)
            return sum(entry["action"] == self.expect_log for page in pages for entry in page["entries"])

        _own(stage).wait_for(self.count, look, f"the number of {self.expect_log} entries")


class ExpectNever(Step, frozen=True, kw_only=True):
    """No call that Telegram has taken so far had exactly this text."""

    expect_never: str

    def run(self, stage: Stage) -> None:
        for call in stage.telegram.calls():
            if call.status == 200 and call.params.get("text") == self.expect_never:
                raise ExpectationFailed(f"the chat has shown it, by {call}")


class ExpectCommands(UserStep, frozen=True, kw_only=True):
    expect_commands: list[str]
    without: list[str] = []

    def run(self, stage: Stage) -> None:
        def are_offered(state: dict[str, Any]) -> bool:
            offered = {command["command"] for command in state["commands"]}
            return offered.issuperset(self.expect_commands) and offered.isdisjoint(self.without)

        self.actor(stage).wait_until(are_offered, f"the commands {self.expect_commands}", self.timeout)
