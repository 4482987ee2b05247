import re

import pytest

from harnessd.testing.model import Call, Reply, Rule
from tests.schedules.test_runs import LATER, act, chat, listed, make, scheduling, script
from tests.tui.terminal import ctrl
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


def test_a_second_key_meant_for_the_prompt_does_not_reach_the_new_schedules_buttons(rig, who, tmp_path):
    rig.model.script = [Rule(regex="^plan it", replies=[scheduling(LATER), "{{hold}}"])]
    with opened(rig, who, clock=tmp_path / "clock") as terminal:
        terminal.shows("#1 idle")
        terminal.say("plan it")
        terminal.shows("Allow schedule?", "Ctrl+Y approve")
        with terminal.clock_stopped():
            terminal.type(ctrl("y"))
            terminal.shows("2 Run", "Read this first")
            terminal.move_focus()
            terminal.type("2")
            terminal.move_focus()
        # The TUI sends in order, so a press would have been acted on by the time that this is.
        terminal.say("/nonsense")
        terminal.shows("There is no command /nonsense")
        assert [each["last_turn"] for each in listed(rig) if each["to"] == who] == [None]


def test_a_runs_prompts_are_answered_from_a_chat_that_has_no_replies(agent):
    question = Reply(calls=[Call(name="ask_user", arguments={"question": "Which site?"})])
    script(agent, LATER, Reply(bash="touch made"), question, "It is {{result}}.")
    agent.start()
    make(agent)
    turn = act(agent, "run")["last_turn"]
    approval = agent.prompt()["id"]
    said = agent.call("Say", text="yes", participant="alice")
    assert not said.get("turn") and "decides nothing" in said["entries"][-1]["text"]
    agent.call("Decide", prompt=approval, approve=True, participant="alice")

    number = agent.prompt()["id"]
    assert f"/answer {number} " in chat(agent)["entries"][-1]["text"]
    refused = agent.call("Say", text=f"/answer {number} bob's", participant="bob")
    assert "no such open question" in refused["entries"][-1]["text"]
    agent.call("Say", text=f"/answer {number} the shop", participant="alice")
    agent.finished(turn)
    assert chat(agent)["entries"][-1]["text"].endswith("It is the shop.")


def test_what_a_run_posts_does_not_take_the_keys_from_an_open_prompt(rig, who):
    script(rig, LATER, Reply(status=400, error="it is unwell"))
    make(rig, who)
    (name,) = (each["name"] for each in listed(rig) if each["to"] == who)
    turn = rig.say("write", who)
    with opened(rig, who) as terminal:
        terminal.shows("echo kept", "Ctrl+Y approve")
        act(rig, "run", name)
        terminal.shows(f"{name}: Do the job", "Ctrl+Y approve")
        terminal.type(ctrl("y"))
        rig.finished(turn)
