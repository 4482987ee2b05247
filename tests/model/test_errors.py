"""Bodies written from the providers' wording."""

import json

import pytest

from harnessd.errors import ContextOverflow
from harnessd.models.errors import error_from_response, error_in_reply


def body(message="No", **fields):
    return {"error": {"message": message, **fields}}


def upstream(raw):
    return body("Provider returned error", metadata={"raw": json.dumps(raw), "provider_name": "Anthropic"})


def quota(period):
    details = [
        {"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}]},
        {"retryDelay": "14s"},
    ]
    return [
        body("You exceeded your current quota, please check your plan and billing details", details=details)
    ]


COMPACT = [
    (400, body("Please reduce the length of the messages or completion.")),
    (400, body("Invalid request: Your request exceeded model token limit: 262144")),
    (
        400,
        {
            "code": "Client specified an invalid argument",
            "error": "This model's maximum prompt length is 131072",
        },
    ),
    (
        400,
        {"error": "The number of tokens to keep from the initial prompt is greater than the context length"},
    ),
    (400, body("invalid params, context window exceeds limit")),
    (400, {"message": "Input is too long for requested model."}),
    (
        400,
        {
            "object": "error",
            "message": "The input (9 tokens) is longer than the model's context length (8 tokens).",
        },
    ),
    (400, body("Input tokens exceed the configured limit of 272000 tokens.")),
    (400, {"error": "prompt too long; exceeded max context length by 5 tokens"}),
    (400, body("prompt is too long: 213462 tokens > 200000 maximum", type="invalid_request_error")),
    (400, body("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000")),
    (400, body("Your input exceeds the context window of this model.")),
    (400, [body("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)")]),
    (400, upstream(body("prompt is too long: 213462 tokens > 200000 maximum"))),
    (413, body("Request too large for model `m` on tokens per minute (TPM)", code="rate_limit_exceeded")),
    (
        429,
        body(
            "Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 40000."
        ),
    ),
]
WAIT = [
    (
        429,
        body(
            "Rate limit reached on tokens per min (TPM). Please try again in 2s.", code="rate_limit_exceeded"
        ),
    ),
    (
        429,
        body("This request would exceed the rate limit. Reduce the prompt length.", type="rate_limit_error"),
    ),
    (429, body("High concurrency", code="1302")),
    (429, quota("Minute")),
    (529, body("Overloaded", type="overloaded_error")),
    (400, body("Failed to call a function.", code="tool_use_failed", type="invalid_request_error")),
    (500, body("Failed to parse tool call arguments as JSON: [json.exception.parse_error.101]")),
    (504, "<html>Gateway Time-out</html>"),
]
GIVE_UP = [
    *(
        (429, body(code=code))
        for code in ("credit_balance_exhausted", "billing_hard_limit_reached", "1308", "1321")
    ),
    (429, body(code="project_spend_limit_exceeded")),
    (429, body(type="exceeded_current_quota_error")),
    (429, body(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})),
    (429, quota("Day")),
    (400, body("Your credit balance is too low to access the Anthropic API.")),
    (402, body("Insufficient Balance")),
    (500, body("image input is not supported - hint: you may need to provide the mmproj")),
]


def kind(error):
    return "compact" if isinstance(error, ContextOverflow) else "give up" if error.permanent else "wait"


@pytest.mark.parametrize(("cases", "expected"), [(COMPACT, "compact"), (WAIT, "wait"), (GIVE_UP, "give up")])
def test_errors_are_sorted(cases, expected):
    assert [
        said for status, said in cases if kind(error_from_response(status, {}, json.dumps(said))) != expected
    ] == []


def test_errors_inside_a_stream_are_sorted_by_their_type():
    types = ("overloaded_error", "api_error", "invalid_request_error", "billing_error")
    assert [kind(error_in_reply(body(type=each))) for each in types] == ["wait", "wait", "give up", "give up"]


def test_the_upstreams_own_cause_and_delay_are_kept():
    error = error_from_response(400, {}, json.dumps(upstream(body("tools.0.name: not unique"))))
    assert error.message == "The model server answered 400: Anthropic: tools.0.name: not unique"
    assert error_from_response(429, {}, json.dumps(quota("Minute"))).retry_after == 14
