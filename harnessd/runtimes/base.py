"""What the engine needs from a runtime."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable

from harnessd.conductor.engine.context import TurnContext
from harnessd.conductor.engine.tool_use import ToolUses
from harnessd.errors import HarnessError


class Runtime(ABC):
    """The defaults serve a runtime that keeps nothing between turns."""

    @abstractmethod
    async def run(self, context: TurnContext, tools: ToolUses) -> str:
        """Take the turn, or go on with it after a restart, and give its answer. Cancellation interrupts it."""

    async def start(self, is_wanted: Callable[[str], bool]) -> None:  # noqa: B027
        """Adopt what an earlier process left of the sessions that are still wanted, and end the rest."""

    def end_session(self, session_id: str) -> None:  # noqa: B027
        """The session will get no more turns."""

    def is_live(self, session_id: str) -> bool:
        """Whether the session can take a turn without being started first."""
        return True

    def screen(self, session_id: str) -> str:
        """The text on the session's terminal. Must be quick, as it is called within a transaction."""
        raise HarnessError("the built-in runtime has no screen", 'Only [turn] runtime = "claude" has')

    async def watch_screen(self, session_id: str) -> AsyncGenerator[str, None]:
        """That text at once and after each change, until the session ends. Empty while no terminal is open."""
        yield self.screen(session_id)

    async def close(self) -> None:  # noqa: B027
        """The process is ending."""
