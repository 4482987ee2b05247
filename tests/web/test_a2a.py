"""The A2A endpoint, through the official SDK's client and as plain JSON-RPC."""

import uuid

import httpx
import pytest
import pytest_asyncio
from a2a.client import ClientCallContext, ClientConfig, ClientFactory, create_client
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from google.protobuf.json_format import ParseDict

from harnessd.frontend import extension
from harnessd.testing.model import Reply
from tests.web.rig import TOKEN


@pytest_asyncio.fixture
async def config():
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False
    ) as http:
        yield ClientConfig(httpx_client=http)


@pytest_asyncio.fixture(params=["1.0", "0.3"])
async def client(request, rig, config):
    if request.param == "1.0":
        return await create_client(rig.harness.web_url, config)
    card = ParseDict(read_card(rig), a2a.AgentCard())
    del card.supported_interfaces[0]
    return ClientFactory(config).create(card)


def read_card(rig):
    return rig.http.get("/.well-known/agent-card.json", headers={"A2A-Version": "1.0"}).json()


def message(text, participant=None, **fields):
    parts = [{"text": text}] if isinstance(text, str) else text
    metadata = {"metadata": {"participant_id": participant}} if participant is not None else {}
    return {
        "message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts} | metadata | fields
    }


def sdk_message(*arguments, **fields):
    return ParseDict(message(*arguments, **fields), a2a.SendMessageRequest())


def send(rig, *arguments, **fields):
    """The task or the message, which the SDK's types must take with no key unknown."""
    reply = rig.rpc("SendMessage", message(*arguments, **fields))
    ParseDict(reply["result"], a2a.SendMessageResponse())
    return reply["result"].get("task") or reply["result"]["message"]


def answer_of(task):
    return task["artifacts"][-1]["parts"][0]["text"]


def texts_of(events):
    texts = {}
    for event in events:
        for artifact in event.task.artifacts:
            texts[artifact.artifact_id] = artifact.parts[0].text
        if event.HasField("artifact_update"):
            artifact = event.artifact_update.artifact
            kept = texts[artifact.artifact_id] if event.artifact_update.append else ""
            texts[artifact.artifact_id] = kept + artifact.parts[0].text
    return list(texts.values())


@pytest.mark.asyncio
async def test_the_sdk_completes_a_streamed_turn_with_an_approval(rig, client, who):
    name = who.replace("-", "")
    rig.model.script = [Reply(text="Making {{hold}}it.", bash=f"touch {name}"), "Finished."]
    events = []
    async for event in client.send_message(sdk_message("Go", who)):
        events.append(event)
        if texts_of(events) == ["Making"]:
            rig.model.release()
    task, status = events[0].task, events[-1].status_update.status
    assert texts_of(events) == ["Making it."]
    assert status.state == a2a.TASK_STATE_INPUT_REQUIRED
    assert f"touch {name}" in status.message.parts[0].text
    assert not (rig.directory / name).exists()

    approval = sdk_message("approve", who, taskId=task.id, contextId=task.context_id)
    events = [event async for event in client.send_message(approval)]
    assert events[-1].status_update.status.state == a2a.TASK_STATE_COMPLETED
    assert texts_of(events) == ["Making it.", "Finished."]
    assert (rig.directory / name).exists()
    assert rig.logged("prompt.approved")[-1]["participant"] == who

    named = ClientCallContext(service_parameters={"X-Participant-Id": who})
    stored = await client.get_task(a2a.GetTaskRequest(id=task.id), context=named)
    assert (stored.status.state, stored.artifacts[-1].parts[0].text) == (
        a2a.TASK_STATE_COMPLETED,
        "Finished.",
    )


@pytest.mark.asyncio
async def test_the_sdk_gets_invalid_params_without_a_participant(client):
    with pytest.raises(errors.InvalidParamsError, match="no participant asserted"):
        await anext(client.send_message(sdk_message("Hello")))


@pytest.mark.asyncio
async def test_the_sdk_resubscribes_to_a_running_task_and_cancels_it(rig, client, who):
    named = ClientCallContext(service_parameters={"X-Participant-Id": who})
    task_id = str(rig.say("hold", who))
    events = []
    async for event in client.subscribe(a2a.SubscribeToTaskRequest(id=task_id), context=named):
        events.append(event)
        if texts_of(events) == ["First **half**."]:
            cancelled = await client.cancel_task(a2a.CancelTaskRequest(id=task_id), context=named)
    assert cancelled.status.state == events[-1].status_update.status.state == a2a.TASK_STATE_CANCELED


@pytest.mark.parametrize("participant", [None, "", " "])
def test_every_method_refuses_a_missing_participant(rig, participant):
    metadata = {"metadata": {"participant_id": participant}}
    for method, params in (
        ("SendMessage", message("Hello", participant)),
        ("SendStreamingMessage", message("approve", participant, taskId="1")),
        ("GetTask", {"id": "x"} | metadata),
        ("CancelTask", {"id": "1"} | metadata),
        ("SubscribeToTask", {"id": "1"}),
        ("harnessd/WatchChat", {}),
    ):
        assert rig.rpc(method, params)["error"] == {"code": -32602, "message": "no participant asserted"}


def test_a_context_keeps_its_history_and_is_closed_to_others(rig, who):
    first = send(rig, "one", who)
    send(rig, "two", who, contextId=first["contextId"])
    assert "one" in str(rig.model.requests[-1].history)
    assert send(rig, "three", who)["contextId"] != first["contextId"]
    assert "Heard: one" not in str(rig.model.requests[-1].history)
    assert (
        rig.rpc("SendMessage", message("Hi", "stranger", contextId=first["contextId"]))["error"]["code"]
        == -32602
    )
    waiting = send(rig, "make private", who)
    for method in ("GetTask", "CancelTask", "SubscribeToTask"):
        assert rig.rpc(method, {"id": waiting["id"]}, "stranger")["error"]["code"] == -32001
    assert (
        rig.rpc("SendMessage", message("approve", "stranger", taskId=waiting["id"]))["error"]["code"]
        == -32001
    )


def test_only_a_clear_answer_settles_an_approval(rig, who):
    task = send(rig, "make unclear", who)
    assert rig.rpc("SendMessage", message("yes, but no", who, taskId=task["id"]))["error"]["code"] == -32602
    assert send(rig, "Reject", who, taskId=task["id"])["status"]["state"] == "TASK_STATE_COMPLETED"
    assert not (rig.directory / "unclear").exists()
    assert rig.rpc("SendMessage", message("approve", who, taskId=task["id"]))["error"]["code"] == -32004
    assert rig.rpc("CancelTask", {"id": task["id"]}, who)["error"]["code"] == -32002


@pytest.mark.parametrize("names_the_prompt", [False, True])
def test_a_late_yes_does_not_approve_the_next_command(rig, who, names_the_prompt):
    name = f"late{names_the_prompt}"
    task = send(rig, f"twice {name}", who)
    seen = task["status"]["message"]["parts"][1]["data"]["prompt"]
    rig.call("Decide", prompt=seen, approve=True, participant="operator")
    rig.prompt()
    late = [{"data": {"prompt": seen, "answer": "approve"}}] if names_the_prompt else "approve"
    again = send(rig, late, who, taskId=task["id"])
    assert f"touch {name}-2" in again["status"]["message"]["parts"][0]["text"]
    assert not (rig.directory / f"{name}-2").exists()
    assert answer_of(send(rig, "approve", who, taskId=task["id"])) == "Both tried."
    assert (rig.directory / f"{name}-2").exists()


@pytest.mark.asyncio
async def test_the_sdk_answers_an_approval_with_only_the_context(rig, client, who):
    name = who.replace("-", "")
    task = send(rig, f"make {name}", who)
    approval = sdk_message("Approve", who, contextId=task["contextId"])
    events = [event async for event in client.send_message(approval)]
    assert events[0].task.id == task["id"]
    assert texts_of(events)[-1] == f"Finished with {name}."
    assert (rig.directory / name).exists()
    assert answer_of(send(rig, "yes", who, contextId=task["contextId"])) == "Heard: yes"


def test_a_message_that_is_sent_again_starts_no_second_task(rig, who):
    first, again, other = (
        send(rig, text, who, messageId="same") for text in ("Hello", "Hello", "Other words")
    )
    assert (again["id"], again["contextId"]) == (first["id"], first["contextId"])
    assert other["contextId"] != first["contextId"]
    assert send(rig, "Hello", f"{who}-2", messageId="same")["id"] != first["id"]


@pytest.mark.parametrize("key", ["taskId", "contextId"])
def test_an_approval_that_is_sent_again_approves_nothing_more(rig, who, key):
    task = send(rig, f"twice {key}", who)
    answer = {key: task["id" if key == "taskId" else key]}
    for _ in range(2):
        task = send(rig, "approve", who, messageId="first", **answer)
        assert task["status"]["message"]["parts"][1]["data"]["code"] == f"touch {key}-2"
    for _ in range(2):
        assert answer_of(send(rig, "approve", who, messageId="second", **answer)) == "Both tried."


def test_a_late_yes_that_is_sent_again_is_still_late(rig, who):
    task = send(rig, "twice stale", who)
    rig.call("Decide", prompt=rig.prompt()["id"], approve=False, participant="operator")
    rig.prompt()
    for _ in range(2):
        send(rig, "approve", who, messageId="late", taskId=task["id"])
    assert rig.prompt()["text"] == "touch stale-2"


def test_with_only_the_context_a_plan_is_approved_but_no_prompt_that_was_not_shown(rig, who):
    plan = send(rig, "/plan something", who)
    assert "approved" in answer_of(send(rig, "approve", who, contextId=plan["contextId"]))
    turn = rig.say("make unseen", who)
    rig.prompt()
    shown = send(rig, "yes", who, contextId="own")
    assert (shown["id"], shown["status"]["state"]) == (str(turn), "TASK_STATE_INPUT_REQUIRED")
    assert not (rig.directory / "unseen").exists()
    assert answer_of(send(rig, "yes", who, contextId="own")) == "Finished with unseen."


def test_a_task_behind_an_approval_shows_it_rather_than_hanging(rig, who):
    first = send(rig, "twice ahead", who)
    behind = send(rig, "and then this", who, contextId=first["contextId"])
    for number in (1, 2):
        assert behind["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
        text = behind["status"]["message"]["parts"][0]["text"]
        assert text.startswith(f"This follows task {first['id']}")
        assert f"touch ahead-{number}" in text
        behind = send(rig, "approve", who, taskId=behind["id"])
    assert answer_of(behind) == "Heard: and then this"


def test_what_is_typed_in_the_tui_is_never_taken_for_an_approval(rig, who):
    task = send(rig, "make typed", who)
    typed = send(rig, "yes", who, contextId=task["contextId"], extensions=[extension.URI])
    assert "decides nothing" in typed["parts"][0]["text"]
    assert rig.turn(int(task["id"]))["state"] == "waiting"


def test_version_0_3_needs_no_message_id_and_names_a_missing_field(rig, who):
    said = {"role": "user", "parts": [{"kind": "text", "text": "Hi"}]}
    assert answer_of(rig.rpc("message/send", {"message": said}, who)["result"]) == "Heard: Hi"
    assert rig.rpc("message/send", {"message": said})["error"]["message"] == "no participant asserted"
    refusal = rig.rpc("message/send", {"message": {"role": "user"}}, who)["error"]
    assert refusal == {"code": -32602, "message": "message.parts: Field required"}


def test_a_question_a_plan_a_command_and_a_failure(rig, who):
    asked = send(rig, "ask", who)
    assert "red | blue" in asked["status"]["message"]["parts"][0]["text"]
    assert answer_of(send(rig, "green", who, taskId=asked["id"])) == "You chose green."
    plan = send(rig, "/plan something", who)
    assert plan["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert "approved" in answer_of(send(rig, "approve", who, taskId=plan["id"]))
    assert "/session" in send(rig, "/help", who)["parts"][0]["text"]
    failed = send(rig, "break", who)["status"]
    assert failed["state"] == "TASK_STATE_FAILED"
    assert "the model is broken" in failed["message"]["parts"][0]["text"]


def test_files_and_data_reach_the_agent(rig, who):
    parts = [{"data": {"answer": "x"}}, {"raw": "aGk=", "filename": "sent.txt"}]
    assert '{"answer":"x"}' in answer_of(send(rig, parts, who))
    assert [path.read_text() for path in rig.harness.state_dir.glob("work/*/uploads/*sent.txt")] == ["hi"]


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("Nothing", {}, -32601),
        ("SendMessage", [], -32602),
        ("SendMessage", {}, -32602),
        ("SendMessage", {"message": 3}, -32602),
        ("SendMessage", message("Hello", "someone else"), -32602),
        ("SendMessage", message("Hello", 5), -32602),
        ("SendMessage", message("Hello", "alice\n"), -32602),
        ("SendMessage", message(" "), -32602),
        ("SendMessage", message("x" * 200_001), -32602),
        ("SendMessage", message([{"data": {"button": 1}}]), -32602),
        ("SendMessage", message([{"url": "http://127.0.0.1/"}]), -32005),
        ("message/send", {"message": {}}, -32602),
        ("GetTask", {"id": "9" * 30}, -32001),
        ("CreateTaskPushNotificationConfig", {}, -32003),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_call_gets_its_error(rig, method, params, code):
    reply = rig.rpc(method, params, "alice")
    assert (reply["id"], reply["error"]["code"]) == (7, code)


def test_what_is_not_json_rpc_gets_its_error(rig):
    for body, code in ((b"{", -32700), (b"[]", -32600), (b'{"jsonrpc": "1.0", "method": "GetTask"}', -32600)):
        assert rig.http.post("/a2a", content=body).json()["error"]["code"] == code
