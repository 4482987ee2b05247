import asyncio
import json
import os
from datetime import UTC, datetime

from harnessd.runtimes.claude import pruning
from harnessd.runtimes.claude.transcript import Transcript
from tests.claude.test_transcript import append, folders, said  # noqa: F401

# ruff: noqa: F811


def chained(number, second, **record):
    stamp = datetime.fromtimestamp(second, UTC).isoformat()
    return {"uuid": f"u{number}", "parentUuid": f"u{number - 1}", "timestamp": stamp, **record}


def asked(prompt, text):
    return {"type": "user", "promptId": prompt, "message": {"content": text}}


def two_turns(folders):
    append(folders, chained(1, 10, **asked("a", "old")), chained(2, 30, **asked("a", "old, and late")))
    append(folders, chained(3, 31, **said("x", "old")))
    Transcript(folders, 2).begin("b")
    append(folders, chained(4, 40, **asked("b", "new")), {"type": "api-request-blob", "message": "old"})
    append(folders, chained(5, 41, **said("y", "answer")))


def test_a_turn_that_began_before_the_time_goes_whole_and_a_restart_still_finds_the_next(folders):
    two_turns(folders)
    assert [pruning.has_turns_before(folders, moment) for moment in (10, 20)] == [False, True]
    pruning.request(folders, 20)
    left = map(json.loads, folders.transcript().read_text().splitlines())
    assert [(record["uuid"], record["parentUuid"]) for record in left] == [("u4", None), ("u5", "u4")]
    assert [reply.text for reply in Transcript(folders, 2).replies] == ["answer"]


def test_the_transcript_of_an_open_pane_waits_for_the_next_pane(folders):
    two_turns(folders)
    pane = asyncio.run(pruning.hold_off(folders))
    pruning.request(folders, 20)
    assert "old" in folders.transcript().read_text()
    os.close(pane)
    os.close(asyncio.run(pruning.hold_off(folders)))
    assert "old" not in folders.transcript().read_text()
    assert not folders.prune_request.exists()
