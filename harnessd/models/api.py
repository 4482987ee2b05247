"""What differs between the model APIs: where a request goes, how it is written, and how its reply is read."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any

from harnessd.agent.model import OnText
from harnessd.agent.tools import ToolSpec
from harnessd.models.history import Outgoing
from harnessd.models.reply import ReplyReader

Json = dict[str, Any]


@dataclass(frozen=True)
class Draft:
    """A request, ready to be put into one API's words."""

    model: str
    system: str
    history: Sequence[Outgoing]
    tools: Sequence[ToolSpec]
    max_output_tokens: int | None
    effort: str
    cache_key: str
    quirks: Set[str]  # see quirks.py


@dataclass(frozen=True)
class Api:
    path: str
    write: Callable[[Draft], Json]
    reader: Callable[[OnText | None], ReplyReader]


def mark_for_cache(messages: Sequence[Json]) -> None:
    """Ask Claude's cache to keep the request up to its end, and up to the end of the one before.

    The second mark is there because the cache looks for an earlier entry only about 20 blocks back.
    """
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for index in (-1, *(reply - 1 for reply in replies[-1:])):
        messages[index]["content"][-1]["cache_control"] = {"type": "ephemeral"}
