"""Reads a model server's errors: will it heal, and when?"""

import json
import re
from collections.abc import Mapping

from harnessd.config import redact
from harnessd.errors import ContextOverflow, ModelError
from harnessd.service.http import retry_after
from harnessd.text import one_line

_MESSAGE_WIDTH = 400
_LONGEST_DELAY_SECONDS = 86400
_PASSING_STATUSES = {408, 409, 425, 429}
_LASTING_SERVER_STATUSES = {501, 505}
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|context_window_exceeded"
    r"|maximum context length|exceeds? the (available )?context|prompt is too long|prompt exceeds max length"
    r"|input token count.{0,40}exceeds"
    r"|no user query found in messages",  # Ollama, once it has dropped the user's message to make room
    re.IGNORECASE,
)
# These arrive as 429 or 500, which otherwise mean "try again".
_NO_CREDIT_CODES = {"1113", "insufficient_quota", "budget_exceeded"}
_UNREADABLE_REQUEST = "json.exception.parse_error"
_DELAY_IN_TEXT = re.compile(
    r"(?:try again in|retry (?:after|in)) (?:(\d{1,6})m ?(?=\d))?(\d{1,9}(?:\.\d+)?) ?(ms|milli|min|s)",
    re.IGNORECASE,
)
_UNIT_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "min": 60}
_MENDS = {
    401: "Check [llm] key",
    402: "Add credit to the account",
    403: "Check [llm] key, and that it may use this model",
    404: "Check [llm] base_url and the names in [models.tiers]",
}


def error_from_response(status: int, headers: Mapping[str, str], body: str) -> ModelError:
    return _classify(f"The model server answered {status}", status, headers, _parsed(body))


def error_in_reply(error: object) -> ModelError:
    """An error inside an HTTP 200, where the status that it stands for is at best its code."""
    error = _parsed(error) if isinstance(error, str) else error
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else 500
    return _classify("The model server reported an error in its reply", status, {}, error)


def error_from_finish(reason: str) -> ModelError | None:
    if reason in ("sensitive", "content_filter"):
        return ModelError(f"The model's content filter stopped the reply ({reason})", permanent=True)
    if reason == "model_context_window_exceeded":
        return ContextOverflow("The reply ran out of context", permanent=True)
    if reason in ("network_error", "error", "abort", "insufficient_system_resource"):
        return ModelError(f"The model server gave up half-way ({reason})")
    return None


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _classify(heading: str, status: int, headers: Mapping[str, str], said: object) -> ModelError:
    text, codes = _describe(said)
    message = f"{heading}: {one_line(' '.join(redact(text).split()), _MESSAGE_WIDTH).rstrip('.')}".rstrip(
        ": "
    )
    if status == 413 or (status != 429 and _OVERFLOW.search(" ".join([text, *codes]))):
        return ContextOverflow(message, "Set [turn] context_tokens to the model's context", permanent=True)
    if codes & _NO_CREDIT_CODES:
        return ModelError(message, _MENDS[402], permanent=True)
    if 300 <= status < 400:
        return ModelError(
            message, "Redirects are not followed: put the final URL in [llm] base_url", permanent=True
        )
    passing = status in _PASSING_STATUSES or (status >= 500 and status not in _LASTING_SERVER_STATUSES)
    if not passing or (_UNREADABLE_REQUEST in text and "tool call" not in text):
        return ModelError(message, _MENDS.get(status, ""), permanent=True)
    delay = (
        retry_after(headers, _LONGEST_DELAY_SECONDS)
        or retry_after(headers, _LONGEST_DELAY_SECONDS, "llm_provider-retry-after")  # as LiteLLM passes it on
        or min(_delay_in_text(text), _LONGEST_DELAY_SECONDS)
    )
    return ModelError(message, status=status, retry_after=delay)


def _describe(said: object) -> tuple[str, set[str]]:
    """The message and the codes of an error, in any of the shapes that servers use."""
    if isinstance(said, list) and said:
        said = said[0]
    if isinstance(said, dict):
        said = said.get("error") or said
    if not isinstance(said, dict):
        return str(said), set()
    codes = {str(said[key]) for key in ("code", "type") if said.get(key)}
    return str(said.get("message") or said.get("detail") or said), codes


def _delay_in_text(text: str) -> float:
    found = _DELAY_IN_TEXT.search(text)
    return int(found[1] or 0) * 60 + float(found[2]) * _UNIT_SECONDS[found[3].lower()] if found else 0
