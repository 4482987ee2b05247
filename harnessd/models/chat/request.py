"""Writes a chat completions request."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec

from harnessd.agent.messages import Message, ToolCall
from harnessd.agent.model import Request
from harnessd.text import well_formed

_VERSION = re.compile(r"/v\d+[a-z\d]*(/|$)")
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def api_root(base_url: str) -> str:
    """The URL that /chat/completions follows. A version of its own, such as /paas/v4, is kept."""
    root = base_url.rstrip("/")
    if root.endswith("/chat/completions"):
        return root.removesuffix("/chat/completions")
    return root if _VERSION.search(urlsplit(root).path) else f"{root}/v1"


def request_body(request: Request) -> dict[str, Any]:
    body = {
        "model": request.model,
        "messages": [_message(message) for message in request.messages],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
    if request.max_tokens is not None:
        body["max_tokens"] = request.max_tokens
    return body


def without_refused_option(body: Mapping[str, Any], complaint: str) -> dict[str, Any] | None:
    """The request again, if the server's complaint is about an option that we can do without."""
    body = dict(body)
    if "max_tokens" in body and "'max_completion_tokens' instead" in complaint:
        body["max_completion_tokens"] = body.pop("max_tokens")
    elif "stream_options" in body and "stream_options" in complaint:
        del body["stream_options"]
    else:
        return None
    return body


def is_json_object(text: str) -> bool:
    try:
        return isinstance(msgspec.json.decode(text), dict)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False


def _message(message: Message) -> dict[str, Any]:
    text = well_formed(message.content)
    written: dict[str, Any] = {"role": message.role, "content": text}
    if message.images:
        written["content"] = [
            *([{"type": "text", "text": text}] if text else []),
            *({"type": "image_url", "image_url": {"url": url}} for url in message.images),
        ]
    if message.tool_calls:
        written["tool_calls"] = [_call(call) for call in message.tool_calls]
        written["content"] = text or None
    if message.tool_call_id:
        written["tool_call_id"] = message.tool_call_id
    return written


def _call(call: ToolCall) -> dict[str, Any]:
    # Servers parse their history: one malformed call in it would fail every later request.
    function = {
        "name": call.name if _TOOL_NAME.fullmatch(call.name) else "invalid_tool_name",
        "arguments": call.arguments if is_json_object(call.arguments) else "{}",
    }
    return {"id": call.id, "type": "function", "function": function}
