"""What the engine needs from those who start turns, and what it tells those who show them."""

from collections.abc import Sequence
from pathlib import Path

from harnessd.agent.runtime import Progress, RunningTurn
from harnessd.agent.tools import Tool
from harnessd.agent.workspace import Workspace
from harnessd.config import Config
from harnessd.errors import ConfigError, HarnessError
from harnessd.store import Connection
from harnessd.store.prompts import Prompt
from harnessd.store.turns import Turn


class Postponed(HarnessError):
    """The turn goes back to the queue, and is tried again after a delay that grows."""


class Skipped(HarnessError):
    """The turn should not run after all. It leaves no report."""


class Origin:
    """One kind of turn. The defaults serve a turn that only leaves a report."""

    writes_reports = True

    def __init__(self, config: Config) -> None:
        self.config = config

    async def prepare(self, turn: Turn) -> Workspace:
        """Where the turn works. Called before each attempt, so also when a turn resumes."""
        return Workspace.of(self.config, working_directory(self.config, turn.conversation_id))

    def tools(self, turn: Turn, running: RunningTurn) -> Sequence[Tool]:
        """The tools that only this kind of turn is offered."""
        return ()

    async def closing_note(self, turn: Turn, workspace: Workspace) -> str:
        """What the model must still be told, now that it has answered. A turn gets at most one such note."""
        return ""

    async def wrap_up(self, turn: Turn) -> str:
        """Outside effects of `turn.outcome`, and a line on them for the report. Runs again after a crash."""
        return ""

    def finished(self, connection: Connection, turn: Turn) -> None:
        """Called exactly once, in the transaction that ends the turn."""


def working_directory(config: Config, conversation_id: int, chosen: str = "") -> Path:
    """The chosen one of `[turn] dirs`, else the first, else a folder of the conversation's own."""
    if not config.turn.dirs:
        config.work_dir.mkdir(mode=0o700, exist_ok=True)
        directory = config.work_dir / str(conversation_id)
        directory.mkdir(mode=0o700, exist_ok=True)
        return directory
    directory = Path(chosen) if Path(chosen) in config.turn.dirs else config.turn.dirs[0]
    if not directory.is_dir():
        raise ConfigError(f"[turn] dirs: {directory} is not a directory", "Create it, or correct the path")
    return directory


class Audience:
    """Is told how turns go. This base class ignores it all, and serves `harnessd once`."""

    can_answer = False

    def progressed(self, turn: Turn, progress: Progress) -> None:
        """Called for every piece of text, outside any transaction."""

    def wrote(self, connection: Connection, turn: Turn, text: str) -> None:
        """The text of a round is whole and stored."""

    def asked(self, connection: Connection, turn: Turn, prompt: Prompt) -> None: ...

    def closed(self, connection: Connection, prompt: Prompt) -> None:
        """The prompt was answered, here or elsewhere, or is no longer asked."""

    def postponed(self, connection: Connection, turn: Turn) -> None: ...
