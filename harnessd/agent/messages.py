"""A conversation with a model, in no provider's format."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_IMAGE = 1000
_ASCII_CHARACTERS_PER_TOKEN = 4


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # as the model wrote them, so not always JSON


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    images: tuple[str, ...] = ()  # data: URLs


class StoredMessage(Struct, frozen=True):
    id: int  # of a summary: the last message that it stands for
    turn_id: int
    message: Message


class Attachment(Struct, frozen=True):
    name: str
    mime_type: str
    data: bytes


class Completion(Struct, frozen=True):
    text: str
    tool_calls: tuple[ToolCall, ...]
    input_tokens: int
    output_tokens: int
    truncated: bool  # cut at the output limit; reasoning may have used it all, leaving no text


def estimate_text_tokens(text: str) -> int:
    """Guess without a tokenizer. Scripts other than Latin cost far more for each character."""
    if text.isascii():
        return -(-len(text) // _ASCII_CHARACTERS_PER_TOKEN)
    plain = len(text.encode("ascii", "ignore"))
    other_bytes = len(text.encode(errors="replace")) - plain
    return -(-plain // _ASCII_CHARACTERS_PER_TOKEN) + -(-other_bytes // 3)


def estimate_tokens(messages: Iterable[Message]) -> int:
    return sum(
        _TOKENS_PER_MESSAGE
        + estimate_text_tokens(message.content)
        + sum(estimate_text_tokens(call.name + call.arguments) for call in message.tool_calls)
        + _TOKENS_PER_IMAGE * len(message.images)
        for message in messages
    )
