import re

import pytest

from tests.schedules.test_runs import LATER, script
from tests.tui.test_screen import opened
from tests.web.test_a2a import answer_of, send


def test_a2a_confirms_lists_and_reads_a_run_of_its_own_context_only(rig, who):
    script(rig, LATER, "All is well.")
    task = send(rig, "plan it", who)
    assert "Next run: Fri 2190-01-01 08:00" in task["status"]["message"]["parts"][0]["text"]
    here = {"contextId": task["contextId"]}
    number = re.search(r"Scheduled (\d+)", str(send(rig, "approve", who, taskId=task["id"], **here)))[1]
    assert "no schedule" in str(send(rig, f"/schedules run {number}", who))
    send(rig, f"/schedules run {number}", who, **here)
    run = re.search(r"turn (\d+)", str(send(rig, "/schedules", who, **here)))[1]
    rig.finished(int(run))
    assert answer_of(rig.rpc("GetTask", {"id": run}, who)["result"]) == "All is well."
    assert "error" in rig.rpc("GetTask", {"id": run}, "stranger")


@pytest.mark.parametrize("path", ["local", "remote"])
def test_the_tui_confirms_a_reminder_and_shows_it(rig, who, path):
    script(rig, "+1s", "Time for tea.")
    with opened(rig, who, *(["--url", rig.link] if path == "remote" else [])) as terminal:
        terminal.shows("#1 idle")
        terminal.say("plan it")
        terminal.shows("Allow schedule?", "Next run:", "Do the job")
        rig.call("Decide", prompt=rig.prompt()["id"], approve=True, participant=who)
        terminal.shows("Time for tea.")
        terminal.say("/schedules")
        terminal.shows("No schedules yet")
