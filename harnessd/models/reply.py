"""What reading a reply takes in every API: its text as it comes, its calls, its size and its tokens."""

import io
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple, replace

from harnessd.agent.messages import ToolCall, Usage, estimate_text_tokens
from harnessd.agent.model import OnText
from harnessd.errors import ModelError
from harnessd.models.errors import error_from_finish
from harnessd.models.history import whole_characters

T = TypeVar("T")
MAX_REPLY_CHARACTERS = 2 * 1024 * 1024
MAX_TOOL_CALLS = 256
_MAX_PARTS = 4 * MAX_TOOL_CALLS
_MAX_TOKENS = 10**12  # so that no report can overflow a column
_CUT_SHORT = ("length", "max_tokens", "max_output_tokens", "model_length", "pause_turn")
_THINK, _END_THINK = "<think>", "</think>"


class ReplyReader(ABC):
    def __init__(self, on_text: OnText | None) -> None:
        self.finish_reason = ""
        self.is_over = False  # nothing more will come
        self.reported = Usage()
        self.reasoning_tokens = 0  # an estimate of what goes back with the message, besides its text
        self._on_text = on_text
        self._filter = _ThinkingFilter()
        self._text = io.StringIO()
        self._half_character = ""
        self._written = io.StringIO()  # all that costs tokens: reasoning and calls too

    @abstractmethod
    def add(self, data: str) -> None:
        """Take one event of a stream, or the whole reply of a server that does not stream."""

    @abstractmethod
    def calls(self) -> Iterable[tuple[str, str, str]]:
        """The id, name and arguments of each call."""

    @abstractmethod
    def payload(self) -> Any:
        """What the provider needs back, as JSON values."""

    @property
    def truncated(self) -> bool:
        return self.finish_reason in _CUT_SHORT

    @property
    def begun(self) -> bool:
        return bool(self._written.tell() or self.reported.tokens)

    def text(self) -> str:
        self._show(self._filter.rest())
        return self._text.getvalue()

    def tool_calls(self) -> tuple[ToolCall, ...]:
        finished: dict[str, ToolCall] = {}
        for parts in self.calls():
            identifier, name, arguments = map(whole_characters, parts)
            if not identifier or identifier in finished:
                identifier = secrets.token_hex(5)[:9]  # the one form that every server takes
            # A call that was cut before its arguments began must not pass for one that has none.
            finished[identifier] = ToolCall(identifier, name, arguments or ("{" if self.truncated else "{}"))
        if len(finished) > MAX_TOOL_CALLS:
            raise _too_many_calls()
        return tuple(finished.values())

    def usage(self, estimate_input: Callable[[], int]) -> Usage:
        """So far: as reported, else by estimate."""
        output = self.reported.output_tokens
        if not (output and self.finish_reason):
            output = max(output, estimate_text_tokens(self._written.getvalue()))
        return replace(
            self.reported, input_tokens=self.reported.input_tokens or estimate_input(), output_tokens=output
        )

    def _parse(self, data: Any, kind: type[T]) -> T:
        try:
            # The standard parser, because it accepts half of a surrogate pair.
            value = json.loads(data, strict=False) if isinstance(data, str) else data
            return msgspec.convert(value, kind, strict=False)
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            raise ModelError(f"The model server sent something that is not a reply ({error})") from None

    def _report(self, usage: Usage) -> None:
        """Servers repeat a running total, so the largest of each figure counts."""
        *counts, cost = astuple(usage)
        is_price = isinstance(cost, int | float) and 0 <= cost < _MAX_TOKENS
        bounded = replace(Usage(*(min(n, _MAX_TOKENS) for n in counts)), cost=cost if is_price else None)
        total = self.reported.at_least(bounded)
        self.reported = total.at_least(Usage(total.cached_tokens + total.written_tokens))

    def _finish(self, reason: str | None) -> None:
        self.finish_reason = reason or self.finish_reason
        if failure := error_from_finish(self.finish_reason):
            raise failure

    def _write(self, text: str) -> None:
        self._count(text)
        text, self._half_character = self._half_character + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half_character = text[:-1], text[-1]
        self._show(self._filter.feed(whole_characters(text)))

    def _think(self, text: str) -> None:
        self._count(text)
        self.reasoning_tokens += estimate_text_tokens(text)

    def _count(self, text: str) -> None:
        self._written.write(text)
        if self._written.tell() > MAX_REPLY_CHARACTERS:
            raise ModelError(f"The reply is over {MAX_REPLY_CHARACTERS} characters", permanent=True)

    def _check_parts(self, count: int) -> None:
        if count > _MAX_PARTS:
            raise _too_many_calls()

    def _show(self, text: str) -> None:
        if text:
            self._text.write(text)
            if self._on_text:
                self._on_text(text)


def _too_many_calls() -> ModelError:
    return ModelError(f"The reply has more than {MAX_TOOL_CALLS} tool calls", permanent=True)


def arguments_text(arguments: object) -> str:
    """Some servers send a call's arguments as an object."""
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else json.dumps(arguments, ensure_ascii=False)


class _ThinkingFilter:
    """Drops the <think> block with which some servers open the text. Later ones are the model's words."""

    def __init__(self) -> None:
        self._state = "start"
        self._held = ""

    def feed(self, text: str) -> str:
        if self._state == "text":
            return text
        text, self._held = self._held + text, ""
        if self._state == "start":
            opening = text.lstrip()
            if _THINK.startswith(opening):
                self._held = text[-100:]
                return ""
            self._state = "thinking" if opening.startswith(_THINK) else "text"
        if self._state == "thinking":
            thought, closed, text = text.partition(_END_THINK)
            if not closed:
                self._held = thought[-len(_END_THINK) :]
                return ""
            self._state = "gap"
        if self._state == "gap" and (text := text.lstrip()):
            self._state = "text"
        return text

    def rest(self) -> str:
        return self._held if self._state == "start" and self._held.strip() else ""
