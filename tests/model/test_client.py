import asyncio
import json
import random
import socket
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from harnessd.agent.messages import Message, ToolCall, estimate_tokens
from harnessd.agent.model import Request
from harnessd.config import SecretRef
from harnessd.config.model import Llm, UrlWithQuery
from harnessd.errors import ContextOverflow, ModelError
from harnessd.models.chat.reply import ChatReader
from harnessd.models.client import ModelClient
from harnessd.models.endpoint import Endpoint
from harnessd.models.reply import MAX_REPLY_CHARACTERS, MAX_TOOL_CALLS
from harnessd.testing.model import Call, Reply, Rule, ScriptedModel
from tests.model.clients import HELLO, ask, failure, using

AFTER_TOOL = [
    *HELLO,
    Message("assistant", tool_calls=(ToolCall("a", "bash", "{}"),)),
    Message("tool", "ok", tool_call_id="a"),
]


def chunk(finish=None, **delta):
    return json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def call(index=0, identifier=None, name=None, arguments=None):
    return chunk(
        tool_calls=[{"index": index, "id": identifier, "function": {"name": name, "arguments": arguments}}]
    )


def stream(*events, finish="stop"):
    return Reply(events=[*events, chunk(finish), "[DONE]"])


@pytest.mark.parametrize(
    ("given", "root"),
    [
        ("http://h:4000", "http://h:4000/v1"),
        ("http://h/v1/", "http://h/v1"),
        ("http://v1", "http://v1/v1"),
        ("http://h/proxy", "http://h/proxy/v1"),
        ("http://h/api/paas/v4", "http://h/api/paas/v4"),
        ("http://h/v1beta/openai", "http://h/v1beta/openai"),
        ("http://h/v1/chat/completions", "http://h/v1"),
    ],
)
def test_the_base_url_is_normalised(given, root):
    assert Endpoint(Llm(base_url=UrlWithQuery(given))).root == root


def test_a_request_names_the_model_and_carries_the_key(model):
    ask(model, "Hi", settings={"key": SecretRef("literal:sk-made-up")}, max_output_tokens=70)
    request = model.requests[0]
    assert (request.path, request.model, request.body["max_tokens"]) == ("/v1/chat/completions", "m", 70)
    assert request.headers["authorization"] == "Bearer sk-made-up"
    assert "tools" not in request.body


def test_text_arrives_before_the_reply_ends(model):
    pieces = []

    def on_text(text):
        pieces.append(text)
        model.release()

    assert ask(model, "one {{hold}}two", on_text=on_text).message.content == "one two"
    assert pieces == ["one ", "two"]


def test_usage_is_read_from_the_last_chunk(model):
    completion = ask(model, Reply("Hi", input_tokens=123, output_tokens=45))
    assert (completion.usage.input_tokens, completion.usage.output_tokens) == (123, 45)


def test_usage_is_estimated_when_the_server_gives_none(model):
    completion = ask(model, Reply("word " * 80, reasoning="hmm " * 50, usage=False))
    assert (completion.usage.input_tokens, completion.usage.output_tokens) == (estimate_tokens(HELLO), 150)


def test_other_scripts_are_estimated_higher_than_latin():
    assert estimate_tokens([Message("user", "語" * 100)]) > 3 * estimate_tokens([Message("user", "a" * 100)])


def test_arguments_are_joined_from_fragments(model):
    command = "echo " + "x" * 100
    calls = ask(model, Reply(bash=command, calls=[Call("other", {"a": 1}, "7fQ")])).message.tool_calls
    assert [(c.name, json.loads(c.arguments)) for c in calls] == [
        ("bash", {"command": command}),
        ("other", {"a": 1}),
    ]
    assert calls[1].id == "7fQ"


def test_calls_count_even_when_the_reply_ends_in_stop(model):
    assert len(ask(model, Reply(bash="ls", finish_reason="stop")).message.tool_calls) == 1


@pytest.mark.parametrize("ids", [("a", "b"), (None, None), ("same", "same")])
@pytest.mark.parametrize("index", [0, None])
def test_parallel_calls_at_one_index_stay_apart(model, ids, index):
    reply = stream(
        call(index, ids[0], "bash", {"command": "ls"}), call(index, ids[1], "bash", {"command": "pwd"})
    )
    calls = ask(model, reply).message.tool_calls
    assert [json.loads(c.arguments)["command"] for c in calls] == ["ls", "pwd"]
    assert len({c.id for c in calls if c.id}) == 2


def test_interleaved_calls_that_repeat_their_names_are_kept_whole(model):
    reply = stream(
        call(0, "a", "f", '{"x":'),
        call(1, "b", "g", '{"y":'),
        call(0, "a", "f", "{}}"),
        call(1, "b", "g", "2}"),
    )
    assert ask(model, reply).message.tool_calls == (
        ToolCall("a", "f", '{"x":{}}'),
        ToolCall("b", "g", '{"y":2}'),
    )


def test_cut_off_arguments_are_handed_on_and_made_harmless_in_history(model):
    cut = ask(model, Reply(calls=[Call("ba sh", '{"command": "l')], finish_reason="length"))
    assert cut.truncated
    assert cut.message.tool_calls[0].arguments == '{"command": "l'
    result = Message("tool", "bad", tool_call_id=cut.message.tool_calls[0].id)
    ask(model, "Sorry", messages=[*HELLO, Message("assistant", tool_calls=cut.message.tool_calls), result])
    sent = model.requests[1].body["messages"][1]["tool_calls"][0]["function"]
    assert sent == {"name": "invalid_tool_name", "arguments": "{}"}


def test_images_and_lone_surrogates_can_be_sent(model):
    ask(model, "Hi", messages=[Message("user", "a\ud800", images=("data:image/png;base64,AA==",))])
    assert model.requests[0].body["messages"][0]["content"] == [
        {"type": "text", "text": "a?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}},
    ]


def test_a_character_split_between_chunks_is_joined(model):
    assert ask(model, stream(chunk(content="a\ud83d"), chunk(content="\ude00b"))).message.content == "a😀b"


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_reasoning_is_not_text(model, key):
    assert ask(model, stream(chunk(**{key: "hmm"}), chunk(content="Yes"))).message.content == "Yes"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\n<think>a < b </thin k></think>\n\nYes <think>x</think>", "Yes <think>x</think>"),
        ("<thing> one", "<thing> one"),
        ("  indented", "  indented"),
        ("<th", "<th"),
        ("<think>never ends", ""),
    ],
)
def test_reasoning_mixed_into_the_text_is_dropped_however_it_is_cut(written, shown):
    chance = random.Random(1)
    for _ in range(50):
        pieces, rest = [], written
        reply = ChatReader(pieces.append)
        while rest:
            size = chance.randint(1, 9)
            reply.add(chunk(content=rest[:size]))
            rest = rest[size:]
        assert reply.text() == "".join(pieces) == shown


def test_reasoning_that_uses_the_whole_budget_is_a_truncated_reply(model):
    completion = ask(model, Reply(reasoning="hmm", finish_reason="length"))
    assert (completion.message.content, completion.truncated) == ("", True)


def test_a_server_that_does_not_stream_is_understood(model):
    body = {"choices": [{"message": {"content": "Whole"}, "finish_reason": "stop"}]}
    assert ask(model, Reply(body=json.dumps(body))).message.content == "Whole"


def test_a_connection_lost_after_the_finish_loses_only_the_usage(model):
    assert ask(model, Reply(events=[chunk(content="All"), chunk("stop")], cut=True)).message.content == "All"


def test_a_model_may_add_nothing_to_a_tool_result(model):
    assert ask(model, Reply(output_tokens=2), messages=AFTER_TOOL).message.content == ""


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Half", cut=True),
        Reply(bash="ls", cut=True),
        Reply(events=[chunk(content="Half")]),
        Reply("Half", error="upstream died"),
        Reply(events=[chunk(content="Half"), '{"error": "died"}', "[DONE]"]),
        Reply(events=[chunk(content="Half"), '{"choi']),
        Reply(body="event: error\ndata: overloaded\n\n", headers={"content-type": "text/event-stream"}),
        Reply(body='{"error": {"message": "died"}}'),
        Reply(body=""),
        Reply(events=["[DONE]"]),
        Reply(events=['{"choices": null}', "[DONE]"]),
        Reply(events=["[" * 100_000]),
        Reply("Half", finish_reason="network_error"),
        Reply(status=503, error="Loading model"),
        Reply(status=502, body="<html>Bad gateway</html>"),
        Reply(status=408),
    ],
)
def test_a_broken_reply_is_a_failure_that_may_heal(model, reply):
    assert not failure(model, reply, messages=AFTER_TOOL).permanent


@pytest.mark.parametrize(
    "reply",
    [
        Reply(status=400),
        Reply(status=401),
        Reply(status=404),
        Reply(status=307, headers={"Location": "/elsewhere"}),
        Reply(status=429, code="1113", error="Insufficient balance"),
        Reply(status=429, code="insufficient_quota"),
        Reply(status=500, error="[json.exception.parse_error.101] parse error at line 1"),
        Reply("Half", error="bad key", code="401"),
        Reply("Half", finish_reason="sensitive"),
        Reply(body="<html>Welcome</html>", headers={"Content-Type": "text/html"}),
        Reply(events=[chunk(content="x" * (MAX_REPLY_CHARACTERS // 2))] * 3),
        Reply(calls=[Call("f")] * (MAX_TOOL_CALLS + 1)),
    ],
)
def test_an_error_that_will_not_heal_is_not_retried(model, reply):
    assert failure(model, reply, "Fine", settings={"retry_seconds": 60}).permanent
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Reply(
            status=400, body='{"error": {"code": 400, "message": "x", "type": "exceed_context_size_error"}}'
        ),
        Reply(status=400, code="context_length_exceeded"),
        Reply(status=400, error="litellm.ContextWindowExceededError: too long"),
        Reply(status=500, error="no user query found in messages"),
        Reply(status=413),
    ],
)
def test_context_overflow_is_recognised(model, reply):
    assert isinstance(failure(model, reply), ContextOverflow)


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (Reply(status=429, retry_after=90), 90),
        (Reply(status=429, headers={"llm_provider-retry-after": "70"}), 70),
        (Reply(status=429, code="429", error="No deployments available. Try again in 60 seconds."), 60),
        (Reply(status=429, error="Please try again in 2m5.5s"), 125.5),
        (Reply(status=429, headers={"Retry-After": "inf"}), 86400),
    ],
)
def test_a_delay_too_long_to_wait_is_handed_to_the_caller(model, reply, seconds):
    assert failure(model, reply, "Fine", settings={"retry_seconds": 30}).retry_after == seconds


def test_a_delay_may_be_a_date(model):
    date = formatdate(time.time() + 5000, usegmt=True)
    assert 4000 < failure(model, Reply(status=503, headers={"Retry-After": date})).retry_after <= 5000


def test_a_retry_waits_as_long_as_it_is_told(model):
    assert (
        ask(model, Reply(status=429, retry_after=0.7), "Fine", settings={"retry_seconds": 60}).message.content
        == "Fine"
    )
    assert model.requests[1].monotonic - model.requests[0].monotonic >= 0.69


def test_an_empty_reply_is_retried_but_not_for_ever(model):
    assert failure(model, Reply(text=""), messages=AFTER_TOOL).permanent
    assert ask(model, Reply(text=""), "Fine", settings={"retry_seconds": 60}).message.content == "Fine"


def test_a_retry_voids_the_text_so_far(model):
    shown = []
    meter = SimpleNamespace(start_over=shown.clear, spend=lambda *_: asyncio.sleep(0))
    options = {"on_text": shown.append, "meter": meter, "settings": {"retry_seconds": 60}}
    assert ask(model, Reply("Half", cut=True), "Whole", **options).message.content == "Whole"
    assert shown == ["Whole"]


@pytest.mark.parametrize(
    ("complaint", "gone"),
    [
        ("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "max_tokens"),
        ("Unrecognized request argument supplied: stream_options", "stream_options"),
    ],
)
def test_an_option_that_the_server_refuses_is_left_out(model, complaint, gone):
    assert (
        ask(model, Reply(status=400, error=complaint), "Fine", max_output_tokens=90).message.content == "Fine"
    )
    assert gone not in model.requests[1].body


def test_a_silent_server_times_out(model):
    assert "silent" in str(failure(model, "Half {{hold}}", settings={"timeout_seconds": 0.2}))


def test_an_unreachable_server_is_given_up():
    with socket.socket() as unused, pytest.raises(ModelError, match="Cannot reach") as raised:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        using(url, lambda client: client.complete(Request(HELLO)), retry_seconds=0.6)
    assert not raised.value.permanent


def test_the_defaults_give_up_within_thirty_seconds():
    settings = Llm(base_url=UrlWithQuery("http://127.0.0.1:1"))
    assert settings.retry_seconds + 2 * settings.connect_timeout_seconds < 30


def test_an_error_shows_neither_the_key_nor_terminal_escapes(model):
    reply = Reply(status=401, error="Incorrect key sk-very-secret \x1b[2J" + "x" * 5000)
    text = str(failure(model, reply, settings={"key": SecretRef("literal:sk-very-secret")}))
    assert "very-secret" not in text
    assert "\x1b" not in text
    assert len(text) < 600


def test_a_hundred_streams_run_at_once(model):
    model.script = [Rule(replies=["for {{hold}}{{prompt}}"])]

    async def work(client):
        replies = asyncio.gather(*(client.complete(Request([Message("user", str(n))])) for n in range(100)))
        await asyncio.to_thread(model.wait_for_hold, count=100)
        model.release()
        return [completion.message.content for completion in await replies]

    assert using(model.url, work) == [f"for {n}" for n in range(100)]


def test_listing_models_checks_the_key():
    with ScriptedModel(["Hi"], key="right-key") as model:
        assert using(model.url, ModelClient.list_models, key=SecretRef("literal:right-key")) == ["scripted"]
        with pytest.raises(ModelError, match="401"):
            using(model.url, ModelClient.list_models)


def test_a_proxy_that_cannot_be_used_is_named(model, monkeypatch):
    monkeypatch.setenv("https_proxy", "unknown://127.0.0.1:1")
    error = failure(model, "Fine")
    assert (error.permanent, "HTTPS_PROXY" in str(error)) == (True, True)
