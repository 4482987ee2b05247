"""OpenAI's Responses API, as the scripted model speaks it. It stores nothing."""

import json
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from harnessd.testing.model.answer import Answer, arguments_text
from harnessd.testing.model.openai import error
from harnessd.testing.model.provider import Json, signature
from harnessd.testing.model.request import Refusal, Request, Utterance

__all__ = ["error", "read", "stream", "whole"]
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class _Part(Struct):
    text: str = ""


class _Item(Struct):
    type: str = "message"
    role: str = "assistant"
    content: str | list[_Part] | None = None
    call_id: str = ""
    output: str | list[_Part] = ""


class _Tool(Struct):
    name: str = ""


class _Body(Struct):
    model: str
    input: str | list[_Item]
    instructions: str | None = None
    tools: list[_Tool] | None = None
    previous_response_id: str | None = None


def read(request: Request) -> None:
    body = msgspec.convert(request.body, _Body)
    if body.previous_response_id:
        raise Refusal(f"Previous response with id '{body.previous_response_id}' not found.")
    items = [_Item(role="user", content=body.input)] if isinstance(body.input, str) else body.input
    calls, results = (
        {i.call_id for i in items if i.type == kind} for kind in ("function_call", "function_call_output")
    )
    for call_id in calls - results:
        raise Refusal(f"No tool output found for function call {call_id}.")
    for call_id in results - calls:
        raise Refusal(f"No tool call found for function call output with call_id {call_id}.")
    request.model = body.model
    request.tools = [tool.name for tool in body.tools or ()]
    request.follow([Utterance("system", body.instructions or ""), *_utterances(items)])


def _utterances(items: Iterable[_Item]) -> Iterator[Utterance]:
    is_in_reply = False
    for item in items:
        was_in_reply, is_in_reply = is_in_reply, False
        if item.type == "function_call_output":
            yield Utterance("tool", _text(item.output))
        elif item.role != "assistant":
            yield Utterance("user" if item.role == "user" else "system", _text(item.content or ""))
        else:
            is_in_reply = True
            yield from () if was_in_reply else [Utterance("assistant", _text(item.content or ""))]


def _text(content: str | list[_Part]) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content if part.text)


def whole(request: Request, answer: Answer, words: Iterable[str]) -> Json:
    response: Json = list(_events(request, answer, words))[-1]["response"]
    return response


def stream(request: Request, answer: Answer, words: Iterable[str]) -> Iterator[str]:
    for number, event in enumerate(_events(request, answer, words)):
        yield f"event: {event['type']}\ndata: {json.dumps(event | {'sequence_number': number})}\n\n"


def _events(request: Request, answer: Answer, words: Iterable[str]) -> Iterator[Json]:
    reply, output = answer.reply, list[Json]()
    response = {
        "id": _id("resp"),
        "object": "response",
        "created_at": int(request.time),
        "model": request.model,
    }
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": request.body.get("tools") or []}
    yield _event("created", response=response | {"status": "in_progress", "output": []})
    parts = [_reasoning(request, answer)] if answer.reasoning else []
    parts += [_message(words)] if answer.pieces else []
    parts += [_call(call.id, call.name, arguments_text(call)) for call in answer.calls]
    for index, events in enumerate(parts):
        for event in events:
            yield event | {"output_index": index}
        output.append(event["item"])
    response["output"] = output
    if reply.error:
        failure = {"code": reply.code or "server_error", "message": reply.error}
        yield _event("failed", response=response | {"status": "failed", "error": failure})
    elif not reply.cut:
        reason = _INCOMPLETE.get(answer.finish_reason)
        status = "incomplete" if reason else "completed"
        response |= {"status": status, "incomplete_details": reason and {"reason": reason}}
        yield _event(status, response=response | {"usage": _usage(answer) if reply.usage else None})


def _reasoning(request: Request, answer: Answer) -> Iterator[Json]:
    item = {"id": _id("rs"), "type": "reasoning", "summary": []}
    yield _event("output_item.added", item=item)
    summary = [{"type": "summary_text", "text": answer.reasoning}]
    yield _event(
        "output_item.done",
        item=item | {"summary": summary, "encrypted_content": signature(request, item["id"])},
    )


def _message(words: Iterable[str]) -> Iterator[Json]:
    item = {"id": _id("msg"), "type": "message", "role": "assistant", "status": "in_progress", "content": []}
    place, part, text = (
        {"item_id": item["id"], "content_index": 0},
        {"type": "output_text", "annotations": []},
        "",
    )
    yield _event("output_item.added", item=item)
    yield _event("content_part.added", **place, part=part | {"text": ""})
    for word in words:
        text += word
        yield _event("output_text.delta", **place, delta=word, logprobs=[])
    yield _event("output_text.done", **place, text=text, logprobs=[])
    yield _event("content_part.done", **place, part=part | {"text": text})
    yield _event("output_item.done", item=item | {"status": "completed", "content": [part | {"text": text}]})


def _call(call_id: str, name: str, arguments: str) -> Iterator[Json]:
    item = {"id": _id("fc"), "type": "function_call", "call_id": call_id, "name": name}
    yield _event("output_item.added", item=item | {"status": "in_progress", "arguments": ""})
    yield _event("function_call_arguments.delta", item_id=item["id"], delta=arguments)
    yield _event("function_call_arguments.done", item_id=item["id"], name=name, arguments=arguments)
    yield _event("output_item.done", item=item | {"status": "completed", "arguments": arguments})


def _usage(answer: Answer) -> Json:
    return {
        "input_tokens": answer.input_tokens,
        "input_tokens_details": {
            "cached_tokens": answer.cached_tokens,
            "cache_write_tokens": answer.written_tokens,
        },
        "output_tokens": answer.output_tokens,
        "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
        "total_tokens": answer.input_tokens + answer.output_tokens,
    }


def _id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"


def _event(kind: str, **fields: Any) -> Json:
    return {"type": f"response.{kind}", **fields}
