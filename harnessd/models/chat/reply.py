"""Puts a reply together from its chunks, however the server cuts it."""

import io
import json
import secrets
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct, field

from harnessd.agent.messages import Completion, ToolCall, estimate_text_tokens
from harnessd.errors import ModelError
from harnessd.models.chat.errors import error_from_finish, error_in_reply
from harnessd.models.chat.request import is_json_object

MAX_REPLY_CHARACTERS = 2 * 1024 * 1024
MAX_TOOL_CALLS = 256
_THINK, _END_THINK = "<think>", "</think>"


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Part(Struct):
    type: str = "text"
    text: str = ""


class _Delta(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that ignores "stream"
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _PartialCall(Struct):
    id: str = ""
    name: str = ""
    arguments: io.StringIO = field(default_factory=io.StringIO)

    def is_followed_by(self, identifier: str, name: str, arguments: str) -> bool:
        """Whether a fragment at this call's index opens another call, as Ollama's do."""
        if not (name and self.name):
            return False
        if identifier and self.id and identifier != self.id:
            return True
        return name != self.name or (arguments.startswith("{") and is_json_object(self.arguments.getvalue()))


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


class ReplyBuilder:
    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self.finish_reason = ""
        self.reported_output_tokens = 0
        self._reported_input_tokens = 0
        self._on_text = on_text
        self._filter = _ThinkingFilter()
        self._text = io.StringIO()
        self._half_character = ""
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int | None, _PartialCall] = {}
        self._written = io.StringIO()  # all that costs tokens: reasoning and calls too

    def add(self, data: str) -> None:
        """Take one chunk of a stream, or a whole reply."""
        try:
            # The standard parser, because it accepts half of a surrogate pair.
            chunk = msgspec.convert(json.loads(data, strict=False), _Chunk, strict=False)
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            raise ModelError(f"The model server sent something that is not a reply ({error})") from None
        if chunk.error:
            raise error_in_reply(chunk.error)
        if usage := chunk.usage:
            self._reported_input_tokens = max(self._reported_input_tokens, usage.prompt_tokens or 0)
            self.reported_output_tokens = max(self.reported_output_tokens, usage.completion_tokens or 0)
        for choice in (chunk.choices or ())[:1]:
            if delta := choice.delta or choice.message:
                self._add_delta(delta)
            self.finish_reason = choice.finish_reason or self.finish_reason
        if failure := error_from_finish(self.finish_reason):
            raise failure

    @property
    def begun(self) -> bool:
        return bool(self._written.tell() or self._reported_input_tokens or self.reported_output_tokens)

    def cost(self, estimate_input: Callable[[], int]) -> tuple[int, int]:
        """Input and output tokens so far: as reported, else by estimate."""
        return (
            self._reported_input_tokens or estimate_input(),
            self.reported_output_tokens or estimate_text_tokens(self._written.getvalue()),
        )

    def finish(self, estimate_input: Callable[[], int]) -> Completion:
        self._show(self._filter.rest())
        input_tokens, output_tokens = self.cost(estimate_input)
        return Completion(
            text=self._text.getvalue(),
            tool_calls=self._finished_calls(),
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            truncated=self.finish_reason == "length",
        )

    def _add_delta(self, delta: _Delta) -> None:
        self._count(str(delta.reasoning_content or delta.reasoning or ""))
        content = delta.content or delta.refusal or ""
        if isinstance(content, list):
            content = "".join(part.text for part in content if part.type == "text")
        self._count(content)
        self._show(self._filter.feed(self._whole_characters(content)))
        for call in delta.tool_calls or ():
            self._add_call(call)

    def _whole_characters(self, text: str) -> str:
        text, self._half_character = self._half_character + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half_character = text[:-1], text[-1]
        return _joined(text)

    def _show(self, text: str) -> None:
        if text:
            self._text.write(text)
            if self._on_text:
                self._on_text(text)

    def _add_call(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        identifier, name, arguments = delta.id or "", function.name or "", function.arguments
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        if not (identifier or name or arguments):
            return
        self._count(name + arguments)
        call = self._call_at.get(delta.index)
        if call is None or call.is_followed_by(identifier, name, arguments):
            if len(self._calls) == MAX_TOOL_CALLS:
                raise ModelError(f"The reply has more than {MAX_TOOL_CALLS} tool calls", permanent=True)
            call = self._call_at[delta.index] = _PartialCall()
            self._calls.append(call)
        call.id = call.id or identifier
        call.name = call.name or name
        call.arguments.write(arguments)

    def _finished_calls(self) -> tuple[ToolCall, ...]:
        finished: dict[str, ToolCall] = {}
        for call in self._calls:
            identifier = _joined(call.id)
            if not identifier or identifier in finished:
                identifier = f"call_{secrets.token_hex(12)}"
            finished[identifier] = ToolCall(
                identifier, _joined(call.name), _joined(call.arguments.getvalue())
            )
        return tuple(finished.values())

    def _count(self, text: str) -> None:
        self._written.write(text)
        if self._written.tell() > MAX_REPLY_CHARACTERS:
            raise ModelError(f"The reply is over {MAX_REPLY_CHARACTERS} characters", permanent=True)


def _joined(text: str) -> str:
    """Join the halves of surrogate pairs, and replace those that stay alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
