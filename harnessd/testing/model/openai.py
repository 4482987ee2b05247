"""OpenAI's chat completions API, as the scripted model speaks it."""

import json
import secrets
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from harnessd.testing.model.answer import Answer, arguments_text
from harnessd.testing.model.provider import bound_signature, signature
from harnessd.testing.model.request import Refusal, Request, Utterance
from harnessd.testing.model.script import Call

_FRAGMENT_CHARACTERS = 24


class _Part(Struct):
    text: str = ""


class _Function(Struct):
    name: str
    arguments: str = "{}"


class _Tool(Struct):
    function: _Function
    id: str = ""


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Tool] | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""


class _Body(Struct):
    model: str
    messages: list[_Message]
    tools: list[_Tool] | None = None


def read(request: Request) -> None:
    body = msgspec.convert(request.body, _Body)
    _check_tool_results(body.messages)
    request.model = body.model
    request.tools = [tool.function.name for tool in body.tools or ()]
    request.follow(Utterance("system" if m.role == "developer" else m.role, m.text) for m in body.messages)


def _check_tool_results(messages: list[_Message]) -> None:
    """Real services refuse a history in which calls and results do not pair up."""
    unanswered: set[str | None] = set()
    for message in messages:
        if message.role == "tool":
            if message.tool_call_id not in unanswered:
                raise Refusal(f"The tool result {message.tool_call_id!r} follows no call with that id")
            unanswered.remove(message.tool_call_id)
        elif unanswered:
            break
        else:
            unanswered = {call.id for call in message.tool_calls or ()}
    if unanswered:
        raise Refusal(f"The tool call {unanswered.pop()!r} is followed by no result")


def error(message: str, status: int, code: str | int | None = None) -> dict[str, Any]:
    kind = "invalid_request_error" if 400 <= status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def whole(request: Request, answer: Answer, words: Iterable[str]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": "".join(words) or None}
    message |= _reasoning(request, answer)
    if answer.calls:
        message["tool_calls"] = [_call(request, answer, call, arguments_text(call)) for call in answer.calls]
    choice = {"index": 0, "message": message, "finish_reason": answer.finish_reason}
    usage = {"usage": _usage(request, answer)} if answer.reply.usage else {}
    return {**_heading(request, "chat.completion"), "choices": [choice], **usage}


def stream(request: Request, answer: Answer, words: Iterable[str]) -> Iterator[str]:
    heading, reply = _heading(request, "chat.completion.chunk"), answer.reply
    for delta in _deltas(request, answer, words):
        yield _event({**heading, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
    if reply.error:
        yield _event(error(reply.error, 500, reply.code))
    if reply.error or reply.cut:
        return
    yield _event({**heading, "choices": [{"index": 0, "delta": {}, "finish_reason": answer.finish_reason}]})
    options = request.body.get("stream_options")
    if reply.usage and isinstance(options, dict) and options.get("include_usage"):
        yield _event({**heading, "choices": [], "usage": _usage(request, answer)})
    yield "data: [DONE]\n\n"


def _deltas(request: Request, answer: Answer, words: Iterable[str]) -> Iterator[dict[str, Any]]:
    yield {"role": "assistant", "content": None}
    if reasoning := _reasoning(request, answer):
        yield reasoning
    for word in words:
        yield {"content": word}
    for index, call in enumerate(answer.calls):
        yield {"tool_calls": [{"index": index, **_call(request, answer, call, "")}]}
        text = arguments_text(call)
        for start in range(0, len(text), _FRAGMENT_CHARACTERS):
            fragment = text[start : start + _FRAGMENT_CHARACTERS]
            yield {"tool_calls": [{"index": index, "function": {"arguments": fragment}}]}


def _heading(request: Request, kind: str) -> dict[str, Any]:
    identifier = f"chatcmpl-{secrets.token_hex(8)}"
    return {"id": identifier, "object": kind, "created": int(request.time), "model": request.model}


def _reasoning(request: Request, answer: Answer) -> dict[str, Any]:
    text = answer.reasoning
    if not text or request.provider in ("gemini", "openai", "anthropic"):  # these keep it to themselves
        return {}
    if request.provider != "openrouter":
        return {"reasoning_content": text}
    signed = bound_signature(request, len(request.body["messages"]), text)
    detail = {
        "type": "reasoning.text",
        "text": text,
        "signature": signed,
        "format": "anthropic-claude-v1",
        "index": 0,
    }
    return {"reasoning": text, "reasoning_details": [detail]}


def _call(request: Request, answer: Answer, call: Call, arguments: str) -> dict[str, Any]:
    written = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
    if request.provider == "gemini" and call is answer.calls[0]:
        written["extra_content"] = {"google": {"thought_signature": signature(request, call.name)}}
    return written


def _usage(request: Request, answer: Answer) -> dict[str, Any]:
    usage: dict[str, Any] = {
        "prompt_tokens": answer.input_tokens,
        # Gemini counts its thinking only in the total.
        "completion_tokens": answer.output_tokens - answer.reasoning_tokens * (request.provider == "gemini"),
        "total_tokens": answer.input_tokens + answer.output_tokens,
    }
    if answer.cached_tokens or answer.written_tokens:
        written = {"cache_write_tokens": answer.written_tokens} if answer.written_tokens else {}
        usage["prompt_tokens_details"] = {"cached_tokens": answer.cached_tokens, **written}
    return usage


def _event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
