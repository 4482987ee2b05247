"""Files, notes and voice notes over A2A."""

import base64

from harnessd.testing.model import Call, Reply
from tests.web.rig import running


def send(rig, who, *parts, method="SendMessage"):
    message = {
        "messageId": str(len(rig.turns())),
        "contextId": "own",
        "role": "ROLE_USER",
        "parts": list(parts),
    }
    return rig.rpc(method, {"message": message}, who)["result"]


def test_a_file_and_a_note_are_artifacts_and_a_command_answers_with_its_file(rig, who):
    (rig.directory / "out.csv").write_text("1,2")
    calls = [
        Call(name="send_file", arguments={"path": "out.csv"}),
        Call(name="remember", arguments={"text": "CSV"}),
    ]
    rig.replies(Reply(calls=calls), "Sent.")
    file = {"raw": base64.b64encode(b"1,2").decode(), "filename": "out.csv", "mediaType": "text/csv"}
    task = send(rig, who, {"text": "go"})["task"]
    assert [each["parts"] for each in task["artifacts"][1:]] == [
        [{"text": "📎 out.csv"}, file],
        [{"text": "🧠 Noted: CSV"}],
    ]
    assert rig.rpc("GetTask", {"id": task["id"]}, who)["result"]["artifacts"] == task["artifacts"]
    assert send(rig, who, {"text": "/file out.csv"})["message"]["parts"][1] == file
    assert "CSV" in send(rig, who, {"text": "/memory"})["message"]["parts"][0]["text"]

    message = {"messageId": "s", "role": "ROLE_USER", "parts": [{"text": "again"}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": message}}
    assert rig.http.post("/a2a", json=call, headers={"X-Participant-Id": who}).text.count(file["raw"]) == 1


def test_a_recording_is_transcribed():
    with running("web") as rig:
        rig.harness.configure(transcription={"model": "ears"})
        rig.harness.start("conductor")
        part = {
            "raw": base64.b64encode(b"Good morning").decode(),
            "filename": "voice.ogg",
            "mediaType": "audio/ogg",
        }
        artifacts = send(rig, "alice", part)["task"]["artifacts"]
        assert [each["parts"][0]["text"] for each in artifacts] == ["Heard: Good morning", "🎙 Good morning"]
