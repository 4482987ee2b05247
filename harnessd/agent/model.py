"""What a runtime needs from a model's API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from harnessd.agent.messages import Completion, Message
from harnessd.agent.tools import ToolSpec

OnText = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    model: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    max_tokens: int | None = None


class Meter(Protocol):
    """Hears of the attempts that fail, since they count against a turn's limits too."""

    async def spend(self, input_tokens: int, output_tokens: int) -> None:
        """Count tokens that are billed but made no round, such as a summary's or a broken stream's."""

    def start_over(self) -> None:
        """A failed request is about to be repeated, so its text so far is void. Raises LimitReached."""


class Model(Protocol):
    async def complete(
        self, request: Request, on_text: OnText | None = None, meter: Meter | None = None
    ) -> Completion:
        """One reply, whose pieces go to `on_text`. Raises ModelError."""

    async def list_models(self) -> list[str]: ...

    async def aclose(self) -> None: ...
