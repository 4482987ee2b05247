"""Puts a Chat Completions reply together from its chunks, however the server cuts it."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from harnessd.agent.messages import Usage
from harnessd.agent.model import OnText
from harnessd.models.api import Json
from harnessd.models.errors import error_in_reply
from harnessd.models.history import is_json_object
from harnessd.models.reply import ReplyReader, arguments_text

# The fields of a piece of reasoning that arrive in fragments.
_STREAMED = ("text", "summary", "thinking")


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None  # Gemini's signature
    provider_specific_fields: Any = None  # the same, through LiteLLM


class _Part(Struct):
    type: str = "text"
    text: str = ""


class _Delta(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: list[Json] | None = None  # OpenRouter
    thinking_blocks: list[Json] | None = None  # LiteLLM
    extra_content: Any = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that ignores "stream"
    finish_reason: str | None = None
    error: Any = None


class _InputDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _CostDetails(Struct):
    upstream_inference_cost: float | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _InputDetails | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek
    cached_tokens: int | None = None  # Kimi
    cache_creation_input_tokens: int | None = None  # LiteLLM
    cost: Any = None  # OpenRouter's, in dollars
    is_byok: bool | None = None
    cost_details: _CostDetails | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _PartialCall(Struct):
    id: str = ""
    name: str = ""
    arguments: io.StringIO = field(default_factory=io.StringIO)
    extras: Json = {}

    def is_followed_by(self, identifier: str, name: str, arguments: str) -> bool:
        """Whether a fragment at this call's index opens another call, as Ollama's do."""
        if not (name and self.name):
            return False
        if identifier and self.id and identifier != self.id:
            return True
        return name != self.name or (arguments.startswith("{") and is_json_object(self.arguments.getvalue()))


class ChatReader(ReplyReader):
    def __init__(self, on_text: OnText | None) -> None:
        super().__init__(on_text)
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int | None, _PartialCall] = {}
        self._reasoning: defaultdict[str, list[str]] = defaultdict(list)
        self._fields: Json = {}

    def add(self, data: str) -> None:
        if data == "[DONE]":
            self.is_over = True
            return
        chunk = self._parse(data, _Chunk)
        if chunk.error:
            raise error_in_reply(chunk.error)
        if chunk.usage:
            self._add_usage(chunk.usage)
        for choice in (chunk.choices or ())[:1]:
            if choice.error:
                raise error_in_reply(choice.error)
            if delta := choice.delta or choice.message:
                self._add_delta(delta)
            self._finish(choice.finish_reason)

    def calls(self) -> Iterator[tuple[str, str, str]]:
        return ((call.id, call.name, call.arguments.getvalue()) for call in self._calls)

    def payload(self) -> Json:
        """The further fields of the message, and under "calls" those of each call."""
        fields = {name: "".join(pieces) for name, pieces in self._reasoning.items()} | self._fields
        if "reasoning_details" in fields:
            fields.pop("reasoning", None)  # the same text, without its signature
        if any(call.extras for call in self._calls):
            fields["calls"] = [call.extras for call in self._calls]
        return fields

    def _add_usage(self, usage: _Usage) -> None:
        read, details = usage.prompt_tokens or 0, usage.prompt_tokens_details or _InputDetails()
        cost = usage.cost if isinstance(usage.cost, int | float) else None
        if cost is not None and usage.is_byok and usage.cost_details:
            cost += usage.cost_details.upstream_inference_cost or 0
        # Gemini counts its thinking only in the total.
        output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read if read else 0)
        cached = details.cached_tokens or usage.prompt_cache_hit_tokens or usage.cached_tokens or 0
        written = details.cache_write_tokens or usage.cache_creation_input_tokens or 0
        self._report(Usage(read, output, cached, written, cost=cost))

    def _add_delta(self, delta: _Delta) -> None:
        self._think(str(delta.reasoning_content or delta.reasoning or ""))
        for name in ("reasoning_content", "reasoning"):
            if isinstance(piece := getattr(delta, name), str):
                self._reasoning[name].append(piece)
        for name in ("reasoning_details", "thinking_blocks"):
            for fragment in getattr(delta, name) or ():
                self._add_reasoning(self._fields.setdefault(name, []), fragment)
        if delta.extra_content:
            self._fields["extra_content"] = delta.extra_content
        content = delta.content or delta.refusal or ""
        if isinstance(content, list):
            content = "".join(part.text for part in content if part.type == "text")
        self._write(content)
        for call in delta.tool_calls or ():
            self._add_call(call)

    def _add_reasoning(self, pieces: list[Json], fragment: Json) -> None:
        """Join the fragments of one piece of reasoning. Its signature ends it."""
        last = pieces[-1] if pieces else {}
        same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if not (pieces and same) or last.get("signature") or "data" in fragment:
            pieces.append(fragment)
            return self._check_parts(len(pieces))
        for key, value in fragment.items():
            if key in _STREAMED and isinstance(value, str):
                earlier = str(last.get(key) or "")
                # LiteLLM repeats the whole text beside the signature.
                last[key] = earlier if fragment.get("signature") and value == earlier else earlier + value
            elif value:
                last[key] = value
        return None

    def _add_call(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        identifier, name, arguments = delta.id or "", function.name or "", arguments_text(function.arguments)
        extras = {
            key: value
            for key in ("extra_content", "provider_specific_fields")
            if (value := getattr(delta, key))
        }
        call = self._call_at.get(delta.index)
        if not (identifier or name or arguments or (call and extras)):
            return
        self._count(name + arguments)
        if call is None or call.is_followed_by(identifier, name, arguments):
            call = self._call_at[delta.index] = _PartialCall()
            self._calls.append(call)
            self._check_parts(len(self._calls))
        call.id = call.id or identifier
        call.name = call.name or name
        call.arguments.write(arguments)
        call.extras |= extras
