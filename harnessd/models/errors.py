"""Sorts a model server's errors: compact the history, wait, or give up."""

import json
import re
from collections.abc import Mapping

from harnessd.config import redact
from harnessd.errors import ContextOverflow, ModelError
from harnessd.service.http import retry_after
from harnessd.text import one_line

_MESSAGE_WIDTH = 400
_LONGEST_READ = 64 * 1024
_LONGEST_DELAY_SECONDS = 86400
_PASSING_STATUSES = {408, 409, 425, 429, 498, 499}
_LASTING_SERVER_STATUSES = {501, 505}
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|context_window_exceeded|request_too_large"
    r"|max(imum)? (context|prompt|model) length|exceeds? (the )?(model.s )?(available |maximum )?context"
    r"|(prompt|input) (is )?too (long|large)|prompt exceeds max length|too large for model"
    r"|(greater|longer) than the (model.s )?context length|context (window|length|size) (exceed|has been exceeded)"
    r"|input token count.{0,40}exceeds|number of tokens allowed|input tokens exceed|exceeded model token limit"
    r"|reduce the length of the messages|prompt token count.{0,40}exceeds|maximum allowed input length"
    r"|no user query found in messages",  # Ollama, once it has dropped the user's message to make room
    re.IGNORECASE,
)
# One request that is over a whole minute's tokens. It comes as a rate limit, but no wait lets it through.
_OVER_THE_RATE = re.compile(r"Request too large for", re.IGNORECASE)
# Most of these arrive as 429, which otherwise means "try again".
_NO_CREDIT_CODE = re.compile(
    r"insufficient_quota|budget_exceeded|credit_balance_exhausted|billing_(hard_limit_reached|error)"
    r"|\w+_(spend|usage)_limit_(exceeded|reached)|usage_limit_reached|exceeded_current_quota_error"
    r"|1113|130[89]|131[013-9]|132[01]"  # z.ai
)
_NO_CREDIT = re.compile(
    r"credit balance is too low|insufficient (balance|credits)|budget has been exceeded", re.I
)
# A filter objects to what the request holds. OpenRouter says so with 403, which otherwise blames the key.
_FILTERED = re.compile(
    r"requires moderation|\bcontent_filter\b|content_policy_violation|ContentPolicyViolation"
)
_DAILY_QUOTA = re.compile(r'"quotaId": "[^"]*PerDay')
# A request that the server cannot use, though it answers 500.
_UNUSABLE = re.compile(r"json\.exception\.parse_error|image input is not supported|Jinja Exception")
# The model wrote a call that its server could not parse. It may do better when asked again.
_MALFORMED_CALL = re.compile(r"tool_use_failed|output_parse_failed|(parse|parsing) tool call", re.IGNORECASE)
_DELAY_IN_TEXT = re.compile(
    r'(?:try again in |retry (?:after|in) |"retryDelay": ")(?:(\d{1,3})h)?(?:(\d{1,6})m ?(?=\d))?'
    r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|min|s)",
    re.IGNORECASE,
)
_UNIT_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "min": 60}
# The status that an error inside a stream stands for.
_STATUSES = {
    **dict.fromkeys(
        ("invalid_request_error", "invalid_prompt", "invalid_image", "invalid_encrypted_content"), 400
    ),
    **dict.fromkeys(("authentication_error", "invalid_api_key"), 401),
    **dict.fromkeys(("not_found_error", "model_not_found"), 404),
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "too_many_requests"), 429),
    "permission_error": 403,
}
_MENDS = {
    401: "Check [llm] key",
    402: "Add credit to the account, or raise its limit",
    403: "Check [llm] key, and that it may use this model",
    404: "Check [llm] base_url and api, and the names in [models.tiers]",
}


def error_from_response(status: int, headers: Mapping[str, str], body: str) -> ModelError:
    return _classify(f"The model server answered {status}", status, headers, _parsed(body))


def error_in_reply(error: object) -> ModelError:
    """An error inside an HTTP 200, where the status that it stands for is at best its code."""
    said = _parsed(error) if isinstance(error, str) else error
    statuses = (
        int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUSES.get(code) for code in _describe(said)[1]
    )
    return _classify(
        "The model server reported an error in its reply", next(filter(None, statuses), 500), {}, said
    )


def error_from_finish(reason: str) -> ModelError | None:
    if reason in ("sensitive", "refusal") or (
        reason.startswith("content_filter") and "MALFORMED" not in reason
    ):
        message = f"The model's content filter stopped the reply ({one_line(reason, 80)})"
        return ModelError(message, status=400, permanent=True)
    if reason == "model_context_window_exceeded":
        return ContextOverflow("The reply ran out of context", permanent=True)
    failures = (
        "network_error",
        "error",
        "abort",
        "insufficient_system_resource",
        "schema_enforcement_failed",
    )
    if reason in failures or "MALFORMED" in reason.upper():
        return ModelError(f"The model server gave up half-way ({one_line(reason, 80)})")
    return None


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _classify(heading: str, status: int, headers: Mapping[str, str], said: object) -> ModelError:
    text, codes = _describe(said)
    words = " ".join([text[:_LONGEST_READ], *codes])
    whole = json.dumps(said)[:_LONGEST_READ]
    cause = one_line(" ".join(redact(text).split()), _MESSAGE_WIDTH).rstrip(".")
    message = f"{heading}: {cause}".rstrip(": ")

    def final(mend: str) -> ModelError:
        return ModelError(message, mend, status=status, permanent=True)

    if status == 402 or any(map(_NO_CREDIT_CODE.fullmatch, codes)) or _NO_CREDIT.search(words):
        return ModelError(message, _MENDS[402], status=402, permanent=True)
    if _DAILY_QUOTA.search(whole):
        return final("The day's quota is used up: raise it, or ask again when it is renewed")
    if _FILTERED.search(words):
        return ModelError(message, status=400, permanent=True)
    if _OVER_THE_RATE.search(words):
        return ContextOverflow(
            message, "Raise the account's rate limit, or lower context_tokens", permanent=True
        )
    if status == 413 or (status != 429 and _OVERFLOW.search(words)):
        return ContextOverflow(
            message, "Set context_tokens, in the tier or [turn], to the model's context", permanent=True
        )
    if 300 <= status < 400:
        return final("Redirects are not followed: put the final URL in [llm] base_url")
    passing = status in _PASSING_STATUSES or (status >= 500 and status not in _LASTING_SERVER_STATUSES)
    if (not passing or _UNUSABLE.search(words)) and not _MALFORMED_CALL.search(words):
        return final(_MENDS.get(401 if "API_KEY_INVALID" in whole else status, ""))
    delay = (
        retry_after(headers, _LONGEST_DELAY_SECONDS)
        or retry_after(headers, _LONGEST_DELAY_SECONDS, "llm_provider-retry-after")  # as LiteLLM passes it on
        or min(_delay_in_text(whole), _LONGEST_DELAY_SECONDS)
    )
    return ModelError(message, status=status, retry_after=delay)


def _describe(said: object, depth: int = 0) -> tuple[str, list[str]]:
    """The message and the codes of an error, in any of the shapes that servers use."""
    if isinstance(said, list) and said:
        said = said[0]
    if isinstance(said, dict) and isinstance(said.get("error"), dict):
        said = said["error"]
    if not isinstance(said, dict):
        return str(said), []
    details, metadata = (
        value if isinstance(value := said.get(key), dict) else {} for key in ("details", "metadata")
    )
    codes = [str(code) for code in (said.get("code"), said.get("type"), details.get("error_code")) if code]
    text = str(said.get("message") or said.get("error") or said.get("detail") or said)
    if (raw := metadata.get("raw")) and depth < 3:  # OpenRouter's own words say only that its upstream failed
        upstream, upstream_codes = _describe(_parsed(raw) if isinstance(raw, str) else raw, depth + 1)
        return f"{metadata.get('provider_name') or text}: {upstream}", codes + upstream_codes
    return text, codes


def _delay_in_text(text: str) -> float:
    if not (found := _DELAY_IN_TEXT.search(text)):
        return 0
    return (
        int(found[1] or 0) * 3600
        + int(found[2] or 0) * 60
        + float(found[3]) * _UNIT_SECONDS[found[4].lower()]
    )
