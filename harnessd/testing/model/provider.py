"""Makes the scripted model as strict as a real provider: it signs, refuses, caches and runs out of context."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal

from harnessd.agent.messages import estimate_text_tokens
from harnessd.testing.model.request import Refusal, Request

ProviderName = Literal[
    "", "openai", "anthropic", "gemini", "deepseek", "kimi", "mistral", "openrouter", "ollama"
]
Json = dict[str, Any]

_IMAGE_DATA = re.compile(r'(;base64,|"data": ")[A-Za-z0-9+/=]{100,}')
_IMAGE_TOKENS = 1000
_MOST_MARKS = 4
_BLOCKS_LOOKED_BACK = 20
_MOST_CACHED = 100_000
_OLLAMA_CONTEXT = 4096
_STANDARD_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal"}


def signature(request: Request, *signed: object) -> str:
    """Made from the model's name and the signed values alone, so it holds across restarts."""
    return hashlib.sha256(_plain([request.model, signed]).encode()).hexdigest()[:32]


def bound_signature(request: Request, position: int, thinking: str) -> str:
    """As Claude's, it holds only while all before the message at `position` is unchanged."""
    body = request.body
    return signature(request, body.get("tools"), body.get("system"), body["messages"][:position], thinking)


def enforce(request: Request) -> None:
    """Raises the provider's refusal, if it has one for this request."""
    if request.provider and (complaint := next(_RULES[request.api](request), None)):
        raise Refusal(complaint)


def _chat_rules(request: Request) -> Iterator[str]:
    body, provider = request.body, request.provider
    messages: list[Json] = body["messages"]
    if provider == "openai" and "max_tokens" in body:
        yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if provider == "openai" and body.get("tools") and body.get("reasoning_effort") != "none":
        yield (
            f"Function tools with reasoning_effort are not supported for {request.model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    if provider == "mistral" and any(
        (a["role"], b["role"]) == ("tool", "user") for a, b in pairwise(messages)
    ):
        yield "Unexpected role 'user' after role 'tool'"
    for position, message in enumerate(messages):
        if message["role"] == "assistant":
            yield from _chat_reply_rules(request, position, message)


def _chat_reply_rules(request: Request, position: int, message: Json) -> Iterator[str]:
    provider, calls = request.provider, message.get("tool_calls") or []
    if not (message.get("content") or calls):
        yield f"Invalid request: the message at position {position} with role 'assistant' must not be empty"
    if provider == "deepseek" and calls and "reasoning_content" not in message:
        yield "The `reasoning_content` in the thinking mode must be passed back to the API."
    if provider == "kimi" and calls and "reasoning_content" not in message:
        yield f"thinking is enabled but reasoning_content is missing in assistant tool call message at index {position}"
    if provider == "gemini" and calls:
        given = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        if not given:
            yield "Function call is missing a thought_signature in functionCall parts."
        elif given not in (
            "skip_thought_signature_validator",
            signature(request, calls[0]["function"]["name"]),
        ):
            yield "Corrupted thought signature."
    if provider == "mistral":
        yield from (f"{field}: Extra inputs are not permitted" for field in message.keys() - _STANDARD_FIELDS)
        for call in calls:
            if not re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]):
                yield f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
    if provider == "openrouter":
        for detail in message.get("reasoning_details", ()):
            yield from _binding(request, position, detail.get("text", ""), detail.get("signature"))


def _messages_rules(request: Request) -> Iterator[str]:
    if "max_tokens" not in request.body:
        yield "max_tokens: Field required"
    if "anthropic-version" not in request.headers:
        yield "anthropic-version: header is required"
    if sum(is_marked for _, is_marked in _pieces(request)) > _MOST_MARKS:
        yield f"A maximum of {_MOST_MARKS} blocks with cache_control may be provided."
    used: set[str] = set()
    unanswered: list[str] = []
    for position, message in enumerate(request.body["messages"]):
        where, blocks = f"messages.{position}", _blocks(message["content"])
        if not blocks or any(block.get("type") == "text" and not block["text"].strip() for block in blocks):
            yield f"{where}: text content blocks must be non-empty"
        results = [block["tool_use_id"] for block in blocks if block.get("type") == "tool_result"]
        if sorted(results) != sorted(unanswered) or any(
            "tool_use_id" not in b for b in blocks[: len(results)]
        ):
            yield f"{where}: `tool_use` ids were found without `tool_result` blocks immediately after"
        unanswered = [block["id"] for block in blocks if block.get("type") == "tool_use"]
        if used & {*unanswered} or not all(re.fullmatch(r"[a-zA-Z0-9_-]+", each) for each in unanswered):
            yield f"{where}: `tool_use` ids must be unique, and match the pattern '^[a-zA-Z0-9_-]+$'"
        used.update(unanswered)
        for block in blocks:
            if block.get("type") == "thinking":
                yield from _binding(request, position, block["thinking"], block.get("signature"))
    if request.body["messages"][-1]["role"] == "assistant":
        yield "This model does not support assistant message prefill. The conversation must end with a user message."


def _binding(request: Request, position: int, thinking: str, given: object) -> Iterator[str]:
    if given != bound_signature(request, position, thinking):
        yield (
            f"messages.{position}: Invalid `signature` in `thinking` block. "
            "The block is bound to a different conversation."
        )


def _responses_rules(request: Request) -> Iterator[str]:
    items: list[Json] = request.body["input"] if isinstance(request.body["input"], list) else []
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        identifier = item.get("id", "")
        if item.get("type") != "reasoning":
            if identifier.startswith(("fc_", "msg_")) and not before.get("id"):
                named = f"Item '{identifier}' of type '{item['type']}'"
                yield f"{named} was provided without its required 'reasoning' item."
        elif not item.get("encrypted_content"):
            yield f"Item with id '{identifier}' not found. Items are not persisted when `store` is set to false."
        elif item["encrypted_content"] != signature(request, identifier):
            yield f"The encrypted content for item {identifier} could not be verified."
        elif not after.get("id"):
            yield f"Item '{identifier}' of type 'reasoning' was provided without its required following item."


_RULES = {"chat": _chat_rules, "messages": _messages_rules, "responses": _responses_rules}
_OVERFLOWS = {
    "messages": "prompt is too long: {sent} tokens > {most} maximum",
    "responses": "Your input exceeds the context window of this model. Please adjust your input and try again.",
    "chat": "This model's maximum context length is {most} tokens. However, your messages resulted in {sent} tokens.",
}


class PromptCache:
    """Counts a request's input. Claude keeps a prefix that ends at a mark; the others keep every prefix."""

    def __init__(self) -> None:
        self._kept: dict[bytes, None] = {}

    def read(self, request: Request, context_tokens: int | None) -> None:
        """Sets the request's token counts. Raises Refusal if it is over the context."""
        if not request.provider:
            request.input_tokens = estimate_text_tokens(json.dumps(request.body, ensure_ascii=False))
        else:
            self._read_prefixes(request)
        if request.provider == "ollama":  # which says nothing, and drops the oldest messages
            request.input_tokens = min(request.input_tokens, context_tokens or _OLLAMA_CONTEXT)
            request.cached_tokens = 0
        elif context_tokens and request.input_tokens > context_tokens:
            raise Refusal(_OVERFLOWS[request.api].format(sent=request.input_tokens, most=context_tokens))

    def _read_prefixes(self, request: Request) -> None:
        texts, marked = zip(*_pieces(request), strict=True)
        sizes = list(accumulate(map(_tokens, texts)))
        digest, prefixes = hashlib.sha256(request.model.encode()), []
        for text in texts:
            digest.update(text.encode(errors="replace"))
            prefixes.append(digest.digest())
        needs_marks = request.provider in ("anthropic", "openrouter")
        ends = [index for index, is_marked in enumerate(marked) if is_marked or not needs_marks]
        ends += [len(texts) - 1] if request.body.get("cache_control") else []
        sought = {index for end in ends for index in range(max(0, end - _BLOCKS_LOOKED_BACK), end + 1)}
        request.input_tokens = sizes[-1]
        request.cached_tokens = max(
            (sizes[index] for index in sought if prefixes[index] in self._kept), default=0
        )
        request.written_tokens = sizes[ends[-1]] - request.cached_tokens if needs_marks and ends else 0
        if len(self._kept) > _MOST_CACHED:
            self._kept.clear()
        self._kept.update(dict.fromkeys(prefixes[end] for end in ends))


def _pieces(request: Request) -> Iterator[tuple[str, bool]]:
    """The request in the order in which a model reads it, each piece with whether it has a cache mark."""
    body = request.body
    pieces: list[Any] = [*(body.get("tools") or ()), *_blocks(body.get("system") or [])]
    if request.api == "messages":
        pieces += [block for message in body["messages"] for block in _blocks(message["content"])]
    else:
        pieces += _blocks(body.get("messages") or body.get("input") or "")
    for piece in pieces:
        parts = piece["content"] if isinstance(piece.get("content"), list) else []
        yield _plain(piece), any("cache_control" in each for each in (piece, *parts))


def _blocks(content: str | Sequence[Json]) -> Sequence[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _plain(value: object) -> str:
    return json.dumps(_unmarked(value), ensure_ascii=False, sort_keys=True)


def _unmarked(value: object) -> object:
    if isinstance(value, dict):
        return {key: _unmarked(each) for key, each in value.items() if key != "cache_control"}
    return [_unmarked(each) for each in value] if isinstance(value, list | tuple) else value


def _tokens(text: str) -> int:
    text, images = _IMAGE_DATA.subn("", text)
    return estimate_text_tokens(text) + images * _IMAGE_TOKENS
