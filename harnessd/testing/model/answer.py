"""A scripted reply, filled in for one request."""

import json
import re
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from harnessd.agent.messages import estimate_text_tokens
from harnessd.testing.model.request import Request
from harnessd.testing.model.script import Call, Reply

_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")
_HOLD = re.compile(r"\{\{hold(?::([\w-]+))?\}\}")
_WORD = re.compile(r"\S+\s*|\s+")


class Hold(NamedTuple):
    name: str


class Answer(Struct, frozen=True):
    reply: Reply
    pieces: list[str | Hold]
    calls: list[Call]
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    written_tokens: int
    reasoning: str

    @property
    def reasoning_tokens(self) -> int:
        return min(self.output_tokens, estimate_text_tokens(self.reasoning))

    @property
    def finish_reason(self) -> str:
        return self.reply.finish_reason or ("tool_calls" if self.calls else "stop")


def fill_in(reply: Reply, request: Request, groups: Mapping[str, str]) -> Answer:
    values = {
        **groups,
        "prompt": request.prompt,
        "result": request.results[-1] if request.results else "",
        "history": "\n".join(request.history),
    }
    scripted = [*([] if reply.bash is None else [Call("bash", {"command": reply.bash})]), *reply.calls]
    calls = [
        Call(call.name, _substitute(call.arguments, values), call.id or _new_id(request)) for call in scripted
    ]
    pieces = _pieces(reply.text, values)
    reasoning = reply.reasoning or (
        "Thinking it over." if request.provider not in ("", "mistral", "ollama") else ""
    )
    written = [reasoning, *(p for p in pieces if isinstance(p, str)), *map(arguments_text, calls)]
    read = request.input_tokens if reply.input_tokens is None else reply.input_tokens
    cached = min(read, request.cached_tokens if reply.cached_tokens is None else reply.cached_tokens)
    return Answer(
        reply,
        pieces,
        calls,
        read,
        estimate_text_tokens("".join(written)) if reply.output_tokens is None else reply.output_tokens,
        cached,
        min(read - cached, request.written_tokens),
        reasoning,
    )


def _new_id(request: Request) -> str:
    return secrets.token_hex(5)[:9] if request.provider == "mistral" else f"call_{secrets.token_hex(8)}"


def arguments_text(call: Call) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def _pieces(template: str, values: Mapping[str, str]) -> list[str | Hold]:
    # Holds are found first, so that quoting a user's "{{hold}}" holds nothing.
    pieces: list[str | Hold] = []
    for index, part in enumerate(_HOLD.split(template)):
        pieces += [Hold(part or "")] if index % 2 else _WORD.findall(_substitute(part, values))
    return pieces


def _substitute(template: Any, values: Mapping[str, str]) -> Any:
    if isinstance(template, str):
        return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)
    if isinstance(template, dict):
        return {key: _substitute(value, values) for key, value in template.items()}
    if isinstance(template, list | tuple):
        return [_substitute(value, values) for value in template]
    return template
