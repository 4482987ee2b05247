"""What Claude's web tools cost. Each asks a model, and the transcript has its answer but not its tokens."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from harnessd.agent.messages import Usage, estimate_text_tokens

DOLLARS_PER_SEARCH = 0.01  # Anthropic's fee, beside the tokens
_MOST_PAGE_BYTES = 100_000  # of a longer page, the model is taken to read this much
_BYTES_PER_TOKEN = 4


class WebUsage(NamedTuple):
    tokens: Usage = Usage()
    searches: int = 0


class _Fetched(msgspec.Struct):
    bytes: int
    result: str


class _Searched(msgspec.Struct, rename="camel"):
    results: list[Any]  # the hits of each search, and the model's own text
    search_count: int = 0


def estimate(tool: str, result: object) -> WebUsage:
    """Nothing for another tool, or for a call that was refused or failed."""
    with suppress(msgspec.ValidationError):
        if tool == "WebFetch":
            page = msgspec.convert(result, _Fetched)
            read = min(page.bytes, _MOST_PAGE_BYTES) // _BYTES_PER_TOKEN
            return WebUsage(Usage(read, estimate_text_tokens(page.result)))
        if tool == "WebSearch":
            found = msgspec.convert(result, _Searched)
            hits = [each for each in found.results if not isinstance(each, str)]
            said = "".join(each for each in found.results if isinstance(each, str))
            tokens = Usage(estimate_text_tokens(json.dumps(hits)), estimate_text_tokens(said))
            return WebUsage(tokens, found.search_count or len(hits))
    return WebUsage()
