"""A request to the scripted model, whichever API it came through."""

import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

# harnessd puts these between messages where an API demands one. A script goes on as if they were not there.
_FILLERS = ("[no reply]", "[The images in the tool results above]")


class Refusal(Exception):
    """The request gets an HTTP error that no script asked for."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


class Utterance(NamedTuple):
    role: Literal["system", "user", "assistant", "tool"]
    text: str


class Request(Struct):
    path: str
    headers: dict[str, str]
    body: dict[str, Any]
    api: Literal["chat", "messages", "responses"] = "chat"
    provider: str = ""  # whose rules the script enforces
    model: str = ""
    system: str = ""
    tools: list[str] = []
    history: list[str] = []  # every user message
    prompt: str = ""  # the last of them
    step: int = 0  # rounds since the prompt
    results: list[str] = []  # tool results since the prompt
    input_tokens: int = 0
    cached_tokens: int = 0
    written_tokens: int = 0
    refusal: str = ""  # by the enforced rules
    monotonic: float = field(default_factory=time.monotonic)
    time: float = field(default_factory=time.time)

    def follow(self, conversation: Iterable[Utterance]) -> None:
        """Work out where the conversation stands."""
        for role, text in conversation:
            if role == "system":
                self.system = "\n".join(filter(None, (self.system, text)))
            elif text in _FILLERS and role != "tool":
                continue
            elif role == "user":
                self.history.append(text)
                self.prompt, self.step, self.results = text, 0, []
            elif role == "assistant":
                self.step += 1
            else:
                self.results.append(text)
