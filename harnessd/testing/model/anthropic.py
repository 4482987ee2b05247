"""Anthropic's messages API, as the scripted model speaks it to harnessd and to Claude Code."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import msgspec
from msgspec import Struct

from harnessd.testing.model.answer import Answer, arguments_text
from harnessd.testing.model.provider import bound_signature
from harnessd.testing.model.request import Request, Utterance
from harnessd.testing.model.script import Call

_REMINDER = re.compile(r"\s*<system-reminder>.*?</system-reminder>\s*", re.DOTALL)
# After a restart, Claude Code adds a filler and harnessd a note with results. A script goes on where it was.
_FILLER, _RESUMED, _LOST_CALL = "No response requested.", "<harnessd-resumed>", "\n<call id="
_RESULT = re.compile(r'<result of="[^"]*">(.*?)</result>', re.DOTALL)
_STOP_REASONS = {"length": "max_tokens", "stop": "end_turn", "tool_calls": "tool_use"}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_CLAUDE_TOOLS = {"bash": "Bash", "read_file": "Read", "write_file": "Write", "edit_file": "Edit"}
_CLAUDE_ARGUMENTS = {"path": "file_path", "old": "old_string", "new": "new_string"}


class _Block(Struct):
    type: str = "text"
    text: str = ""
    content: "str | list[_Block]" = ""


class _Message(Struct):
    role: str
    content: str | list[_Block]


class _Tool(Struct):
    name: str


class _Body(Struct):
    model: str
    messages: list[_Message]
    system: str | list[_Block] = ""
    tools: list[_Tool] = []


def read(request: Request) -> None:
    body = msgspec.convert(request.body, _Body)
    request.model = body.model
    request.tools = [tool.name for tool in body.tools]
    request.follow(
        [Utterance("system", _text(body.system)), *(e for m in body.messages for e in _utterances(m))]
    )


def is_aside(request: Request) -> bool:
    """Claude Code asks for titles and the like with no tools. Those requests are no part of a script."""
    return not request.tools and _is_claude_code(request)


def _is_claude_code(request: Request) -> bool:
    return request.headers.get("user-agent", "").startswith("claude-")


def _utterances(message: _Message) -> Iterator[Utterance]:
    if message.role == "assistant" and _text(message.content) != _FILLER:
        yield Utterance("assistant", _text(message.content))
    elif message.role == "user":
        for block in [_Block(text=message.content)] if isinstance(message.content, str) else message.content:
            if block.type == "tool_result":
                yield Utterance("tool", _REMINDER.sub("", _text(block.content)))
            elif _RESUMED in block.text:
                if _LOST_CALL in block.text:
                    yield Utterance("assistant", "")
                yield from (Utterance("tool", result) for result in _RESULT.findall(block.text))
            elif text := _REMINDER.sub("", block.text):
                yield Utterance("user", text)


def _text(content: str | list[_Block]) -> str:
    return content if isinstance(content, str) else "\n".join(block.text for block in content)


def error(message: str, status: int, code: str | int | None = None) -> dict[str, Any]:
    kind = code or _ERROR_TYPES.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def whole(request: Request, answer: Answer, words: Iterable[str]) -> dict[str, Any]:
    text = "".join(words)
    content = [_thinking(request, answer)] if answer.reasoning else []
    content += [{"type": "text", "text": text}] if text else []
    content += [_tool_use(_for_claude(call, request)) for call in answer.calls]
    return {
        **_message(request, answer),
        "content": content,
        "stop_reason": _STOP_REASONS.get(answer.finish_reason, answer.finish_reason),
        "usage": _usage(answer, answer.output_tokens),
    }


def stream(request: Request, answer: Answer, words: Iterable[str]) -> Iterator[str]:
    yield _event("message_start", message=_message(request, answer))
    indexes = count()
    if answer.reasoning:
        block = _thinking(request, answer)
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in ("thinking", "signature")]
        yield from _block(next(indexes), block | {"thinking": "", "signature": ""}, deltas)
    if answer.pieces:
        yield from _block(
            next(indexes), {"type": "text", "text": ""}, ({"type": "text_delta", "text": w} for w in words)
        )
    for scripted in answer.calls:
        call = _for_claude(scripted, request)
        delta = {"type": "input_json_delta", "partial_json": arguments_text(call)}
        yield from _block(next(indexes), {**_tool_use(call), "input": {}}, [delta])
    if answer.reply.error:
        yield _event("error", error=error(answer.reply.error, 500, answer.reply.code)["error"])
    elif not answer.reply.cut:
        delta = {"stop_reason": _STOP_REASONS.get(answer.finish_reason, answer.finish_reason)}
        yield _event("message_delta", delta=delta, usage={"output_tokens": answer.output_tokens})
        yield _event("message_stop")


def _for_claude(call: Call, request: Request) -> Call:
    """Turn a call of one of our tools into a call of Claude Code's, so that one script serves both."""
    if call.name in request.tools:
        return call
    if (served := f"mcp__harnessd__{call.name}") in request.tools:
        return Call(served, call.arguments, call.id)
    name, arguments = _CLAUDE_TOOLS.get(call.name, call.name), call.arguments
    if isinstance(arguments, dict) and call.name == "ask_user":
        options = [{"label": label, "description": ""} for label in arguments.get("options", ())]
        question = {"question": arguments.get("question"), "header": "Question", "options": options}
        name, arguments = "AskUserQuestion", {"questions": [{**question, "multiSelect": False}]}
    elif isinstance(arguments, dict) and name != call.name:
        arguments = {_CLAUDE_ARGUMENTS.get(key, key): value for key, value in arguments.items()}
    return Call(name, arguments, call.id)


def _message(request: Request, answer: Answer) -> dict[str, Any]:
    return {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(answer, 0),
    }


def _usage(answer: Answer, output_tokens: int) -> dict[str, int]:
    return {
        "input_tokens": answer.input_tokens - answer.cached_tokens - answer.written_tokens,
        "cache_creation_input_tokens": answer.written_tokens,
        "cache_read_input_tokens": answer.cached_tokens,
        "output_tokens": output_tokens,
    }


def _thinking(request: Request, answer: Answer) -> dict[str, Any]:
    signed = bound_signature(request, len(request.body["messages"]), answer.reasoning)
    return {"type": "thinking", "thinking": answer.reasoning, "signature": signed}


def _tool_use(call: Call) -> dict[str, Any]:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _block(index: int, start: dict[str, Any], deltas: Iterable[dict[str, str]]) -> Iterator[str]:
    yield _event("content_block_start", index=index, content_block=start)
    for delta in deltas:
        yield _event("content_block_delta", index=index, delta=delta)
    yield _event("content_block_stop", index=index)


def _event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
