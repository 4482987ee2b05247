"""What holds for each of the three APIs, and what each provider demands."""

import json

import pytest

from harnessd.agent.messages import Message, ToolCall, Usage
from harnessd.agent.model import Request
from harnessd.agent.tools import ToolSpec
from harnessd.config import SecretRef
from harnessd.config.model import Llm, Price, UrlWithQuery
from harnessd.errors import ModelError
from harnessd.models.endpoint import Endpoint
from harnessd.testing.model import Call, Reply, Script
from tests.model import sdk_types
from tests.model.clients import APIS, HELLO, ask, failure, using
from tests.support import shared_cases

TOOLS = [
    ToolSpec("bash", "Runs a command.", {"type": "object", "properties": {"command": {"type": "string"}}})
]
IMAGE = "data:image/png;base64,AA=="
STRICT = [("openai", "responses"), ("anthropic", "messages")]
STRICT += [(name, "chat") for name in ("openai", "gemini", "deepseek", "kimi", "mistral", "openrouter")]


def answered(message):
    return [message, *(Message("tool", "ok", tool_call_id=call.id) for call in message.tool_calls)]


def replay(server, *events, **tier):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return ask(server, Reply(body=body, headers={"Content-Type": "text/event-stream"}), tools=TOOLS, **tier)


def test_every_recorded_stream_gives_its_text_calls_and_tokens(model):
    for case in shared_cases("agents/recordings.jsonl"):
        got = ask(
            model, Reply(body=case["body"], headers={"Content-Type": "text/event-stream"}), api=case["api"]
        )
        calls = [call.name for call in got.message.tool_calls]
        assert {"text": got.message.content.strip(), "calls": calls, "tokens": got.usage.tokens} == case[
            "expect"
        ], case["name"]
        ask(model, "Fine", messages=[*HELLO, *answered(got.message), *HELLO], api=case["api"])
        if case["provider"] in ("openai", "anthropic"):
            assert sdk_types.problems(case["api"], model.requests[-1].body) == [], case["name"]


@pytest.mark.parametrize("api", APIS)
def test_text_calls_and_tokens_are_read(model, api):
    shown, calls = [], [Call("bash", {"command": "ls"}), Call("other")]
    reply = Reply("Let me look.", "hmm", calls=calls, input_tokens=900, cached_tokens=800, output_tokens=40)
    got = ask(model, reply, tools=TOOLS, api=api, on_text=shown.append)
    assert (shown, got.usage) == (["Let ", "me ", "look."], Usage(900, 40, 800))
    assert [(call.name, json.loads(call.arguments)) for call in got.message.tool_calls] == [
        ("bash", {"command": "ls"}),
        ("other", {}),
    ]


@pytest.mark.parametrize("api", APIS)
def test_broken_and_cut_replies_are_told_apart(model, api):
    assert not failure(model, Reply("Half", cut=True), api=api).permanent
    assert "overloaded" in str(failure(model, Reply("Half", error="overloaded"), api=api))
    assert ask(model, Reply("Half", finish_reason="length"), api=api).truncated


@pytest.mark.parametrize("api", APIS)
def test_images_reach_the_model_from_a_user_and_from_a_tool(model, api):
    messages = [
        Message("user", "Look", images=(IMAGE,)),
        Message("assistant", tool_calls=(ToolCall("a", "bash", "{}"), ToolCall("b", "bash", "{}"))),
        Message("tool", "a picture", tool_call_id="a", images=(IMAGE,)),
        Message("tool", "", tool_call_id="b"),
    ]
    ask(model, "Seen", messages=messages, tools=TOOLS, api=api)
    request = model.requests[0]
    assert (json.dumps(request.body).count("AA=="), request.prompt, request.step) == (2, "Look", 1)
    assert sdk_types.problems(api, request.body) == []


@pytest.mark.parametrize(("provider", "made_up"), [("kimi", [False]), ("mistral", [False, True])])
def test_a_reply_is_made_up_before_a_tools_image_only_for_a_server_that_demands_one(model, provider, made_up):
    call = Message("assistant", tool_calls=(ToolCall("a", "bash", "{}"),))
    messages = [*HELLO, call, Message("tool", "a picture", tool_call_id="a", images=(IMAGE,))]
    model.script = Script(replies=["Seen"], enforce=provider)
    using(model.url, lambda client: client.complete(Request(messages, TOOLS)), {"model": f"{provider[:4]}-1"})
    assert ["[no reply]" in json.dumps(request.body) for request in model.requests] == made_up


@pytest.mark.parametrize(
    ("api", "written"),
    [
        ("chat", {"max_tokens": 99, "reasoning_effort": "low"}),
        (
            "messages",
            {"max_tokens": 99, "output_config": {"effort": "low"}, "thinking": {"type": "adaptive"}},
        ),
        ("responses", {"max_output_tokens": 99, "reasoning": {"effort": "low"}, "store": False}),
    ],
)
def test_a_tiers_settings_and_the_urls_query_are_sent(model, api, written):
    tier = {"api": api, "effort": "low", "max_output_tokens": 99, "body": {"service_tier": "auto"}}
    tier["headers"] = {"X-Team": "blue"}
    using(
        f"{model.url}/v1?api-version=1",
        lambda client: client.complete(Request(HELLO)),
        tier,
        key=SecretRef("literal:k"),
    )
    request = model.requests[0]
    assert request.body.items() >= (written | {"service_tier": "auto"}).items()
    assert request.path.endswith("?api-version=1") and request.headers["x-team"] == "blue"
    assert request.headers["x-api-key" if api == "messages" else "authorization"].endswith("k")
    assert sdk_types.problems(api, request.body) == []


def test_the_sdk_check_finds_faults():
    body = {
        "model": "m",
        "stream": True,
        "messages": [{"role": "user", "content": [{"type": "text"}]}],
        "odd": 1,
    }
    assert len(sdk_types.problems("messages", body)) == 3


@pytest.mark.parametrize(
    ("url", "api", "root"),
    [
        ("https://api.openai.com", "responses", "/v1"),
        ("https://api.anthropic.com", "messages", "/v1"),
        ("https://generativelanguage.googleapis.com", "chat", "/v1beta/openai"),
        ("https://openrouter.ai", "chat", "/api/v1"),
        ("https://r.openai.azure.com", "responses", "/openai/v1"),
        ("https://r.openai.azure.com/openai/deployments/d?api-version=1", "chat", "/deployments/d"),
        ("https://example.org/anthropic", "messages", "/anthropic/v1"),
        ("https://example.org/x/responses", "responses", "/x"),
    ],
)
def test_the_host_says_which_api_it_speaks(url, api, root):
    endpoint = Endpoint(Llm(base_url=UrlWithQuery(url)))
    assert endpoint.api == api and endpoint.root.endswith(root)


DAMAGED = [
    Message("assistant", "orphan"),
    Message("tool", "no call", tool_call_id="x"),
    Message("user", ""),
    Message("assistant", " "),
    Message("user", "again"),
    *[Message("assistant", tool_calls=(ToolCall("functions.bash:0", "ba sh", '{"cut'),))] * 2,
    Message("tool", "", tool_call_id="functions.bash:0"),
    Message("user", "go on"),
]


@pytest.mark.parametrize(("provider", "api"), STRICT)
def test_a_strict_provider_takes_a_damaged_history_and_then_its_own_replies(model, provider, api):
    """The model's name gives nothing away, so each demand has to be learnt from a refusal, and only once."""
    model.script = Script(replies=[Reply("Looking.", calls=[Call("bash"), Call("bash")])], enforce=provider)

    async def work(client):
        messages = [Message("system", "Be brief."), *DAMAGED]
        for _ in range(3):
            messages += answered((await client.complete(Request(messages, TOOLS))).message)

    using(model.url, work, {"api": api, "max_output_tokens": 99})
    assert [request.refusal for request in model.requests[-3:]] == [""] * 3
    kept = {"openai": "encrypted_content", "gemini": "thought_signature", "mistral": "Looking."}
    mark = kept.get(provider, "Thinking it over.")
    last = json.dumps(model.requests[-1].body.get("messages") or model.requests[-1].body["input"])
    assert last.replace("skip_thought_signature", "").count(mark) - last.count("skip_thought_signature") == 2


@pytest.mark.parametrize(("provider", "api"), [*STRICT[:2], ("openrouter", "chat")])
def test_signed_reasoning_goes_only_to_its_model_and_only_behind_an_unchanged_history(model, provider, api):
    model.script = Script(replies=[Reply(bash="ls")], enforce=provider)
    said = answered(ask(model, tools=TOOLS, api=api).message)

    def is_returned(messages=(*HELLO, *said), tools=TOOLS, **tier):
        ask(model, messages=messages, tools=tools, api=api, **tier)
        return "Thinking it over." in json.dumps(model.requests[-1].body)

    assert is_returned()
    assert not is_returned([Message("system", "Plan only."), *HELLO, *said])
    assert not is_returned(tools=[*TOOLS, ToolSpec("new", "New.", {"type": "object"})])
    using(
        model.url, lambda client: client.complete(Request([*HELLO, *said], TOOLS)), {"model": "n", "api": api}
    )
    assert "Thinking it over." not in json.dumps(model.requests[-1].body)
    assert not any(request.refusal for request in model.requests)


def test_reasoning_that_its_provider_refuses_is_left_out_from_then_on(model):
    options = {"tools": TOOLS, "api": "responses"}
    messages = [*HELLO, *answered(ask(model, Reply(reasoning="first", bash="ls"), **options).message)]
    refusal = Reply(status=400, error="The encrypted content for item rs_1 could not be verified.")
    messages += answered(
        ask(model, refusal, Reply(reasoning="second", bash="ls"), messages=messages, **options).message
    )
    ask(model, "Done", messages=messages, **options)
    sent = json.dumps(model.requests[-1].body)
    assert ("first" in sent, "second" in sent) == (False, True)


def test_fragments_of_reasoning_are_joined_and_returned_in_order(model):
    details = [
        {"type": "reasoning.text", "text": "a", "index": 0, "format": "anthropic-claude-v1"},
        {"type": "reasoning.text", "text": "b", "index": 0},
        {"type": "reasoning.text", "signature": "S", "index": 0},
        {"type": "reasoning.encrypted", "data": "E", "index": 0},
    ]
    chunks = [{"choices": [{"delta": {"reasoning_details": [detail]}}]} for detail in details]
    got = replay(model, *chunks, {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]})
    ask(model, "Fine", messages=[*HELLO, got.message, *HELLO], tools=TOOLS)
    returned = model.requests[-1].body["messages"][1]["reasoning_details"]
    assert returned == [details[0] | {"text": "ab", "signature": "S"}, details[3]]


def test_an_output_limit_that_is_too_high_is_lowered(model):
    complaint = "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m"
    ask(model, Reply(status=400, error=complaint), "Fine", api="messages")
    assert model.requests[1].body["max_tokens"] == 8192


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        ({"prompt_tokens": 2000, "completion_tokens": 40, "total_tokens": 18040}, Usage(2000, 16040)),
        ({"prompt_tokens": 90, "completion_tokens": 1, "prompt_cache_hit_tokens": 64}, Usage(90, 1, 64)),
        ({"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}, Usage(9, 1, cost=0.25)),
        ({"prompt_tokens": 10**30, "completion_tokens": 1, "cost": -1}, Usage(10**12, 1)),
    ],
)
def test_each_providers_usage_is_counted(model, usage, counted):
    chunk = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage}
    assert replay(model, chunk, chunk).usage == counted


def test_cost_comes_from_the_tier_or_the_list_or_is_unknown(model):
    model.script = [Reply("Hi", input_tokens=100_000, cached_tokens=90_000, output_tokens=1000)]

    def cost(**tier):
        return using(model.url, lambda client: client.complete(Request(HELLO)), tier).usage.cost

    assert cost(price=Price(input=3, cached=0.3, output=15)) == pytest.approx(0.03 + 0.027 + 0.015)
    assert cost(model="anthropic/claude-sonnet-4-5") == pytest.approx(0.03 + 0.027 + 0.015)
    assert cost(model="nobody-knows-1") is cost(model="gpt-oss:20b") is None


@pytest.mark.parametrize("provider", ["", "anthropic"])
def test_the_official_clients_understand_the_scripted_model(model, provider):
    import anthropic
    import openai

    model.script = Script(replies=[Reply("Hi there", "hmm", "ls")], enforce=provider)
    hello = [{"role": "user", "content": "hello"}]
    with (
        anthropic.Anthropic(base_url=model.url, api_key="k") as client,
        client.messages.stream(model="m", max_tokens=99, messages=hello) as stream,
    ):
        assert [block.type for block in stream.get_final_message().content] == [
            "thinking",
            "text",
            "tool_use",
        ]
    with openai.OpenAI(base_url=f"{model.url}/v1", api_key="k", _strict_response_validation=True) as client:
        assert client.responses.create(model="m", input="hello").output_text == "Hi there"
        with client.responses.stream(model="m", input="hello") as stream:
            assert [item.type for item in stream.get_final_response().output] == [
                "reasoning",
                "message",
                "function_call",
            ]


@pytest.mark.parametrize(
    "tier", [{"model": "claude-sonnet-4-5"}, {"price": Price(input=3, written=3.75, output=15)}]
)
def test_writing_to_the_cache_for_an_hour_costs_more(model, tier):
    usage = {"cache_creation_input_tokens": 100_000, "cache_creation": {"ephemeral_1h_input_tokens": 80_000}}
    got = replay(
        model,
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "content_block_start", "content_block": {"type": "text", "text": "Hi"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1000}},
        api="messages",
        **tier,
    )
    assert got.usage.cost == pytest.approx(0.08 * 6 + 0.02 * 3.75 + 0.015)


def test_a_refusal_inside_a_200_is_learnt_from_too(model):
    said = answered(ask(model, Reply(reasoning="first", bash="ls"), tools=TOOLS).message)
    error = {"code": 400, "message": "property 'reasoning_content' is unsupported"}
    refusal = Reply(events=[json.dumps({"error": error})])
    assert ask(model, refusal, "Fine", messages=[*HELLO, *said], tools=TOOLS).message.content == "Fine"
    assert ["first" in json.dumps(request.body) for request in model.requests[-2:]] == [True, False]


def test_a_key_in_the_urls_query_is_not_quoted(model):
    path = "/v1/chat/completions?api-version=2027-01-01&key=in-the%2Bquery"
    model.script = [Reply(status=404, error=f"Cannot POST {path}, with in-the+query")]
    with pytest.raises(ModelError, match=r"2027-01-01&key=\*\*\*, with \*\*\*"):
        using(model.url + path, lambda client: client.complete(Request(HELLO)))


def test_deepseek_gets_reasoning_content_on_the_replies_that_it_did_not_write(model):
    messages = [*DAMAGED[:-2], Message("tool", "", tool_call_id="functions.bash:0", images=(IMAGE,)), *HELLO]
    using(model.url, lambda client: client.complete(Request(messages, TOOLS)), {"model": "deepseek-v4"})
    replies = [each for each in model.requests[0].body["messages"] if each["role"] == "assistant"]
    assert {each.get("reasoning_content") for each in replies} == {""}
