"""Limits stop a runaway, and not real work."""

import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from harnessd.conductor.engine import budget, repeats
from harnessd.config.turn import Turn as Limits
from harnessd.store import open_database, turns
from harnessd.store.history import ToolUse
from harnessd.store.spending import Spent
from harnessd.testing.model import Call, Reply
from tests.conductor.in_process import serving
from tests.support import shared_cases, wait_until

# As long and as large as the biggest published run that this was sized on.
LONG_RUN = {"cost": 2.56, "rounds": [[700 * n, 600 * n, 600] for n in range(1, 146)]}


def look(name, **more):
    return Reply(calls=[Call("read_file", {"path": name})], **more)


def test_real_runs_come_near_no_default_limit_even_without_a_cache():
    for run in [LONG_RUN, *shared_cases("agents/runs.jsonl")]:
        read, cached, written = map(sum, zip(*run["rounds"], strict=True))
        rounds = len(run["rounds"])
        turn = SimpleNamespace(rounds=rounds, failed_requests=0, seconds=30 * rounds, cost=run["cost"])
        turn.tokens, turn.cached_tokens = read + written, cached if run is LONG_RUN else 0
        assert not budget.nearly_reached(Limits(), turn)
        assert not budget.daily_limit(Limits(), Spent(turn.tokens, 0, turn.tokens, run["cost"]))


def test_the_longest_run_finishes_with_the_defaults(agent, harness):
    run = max([LONG_RUN, *shared_cases("agents/runs.jsonl")][::-1], key=lambda run: len(run["rounds"]))
    usages = [
        dict(zip(("input_tokens", "cached_tokens", "output_tokens"), each, strict=True))
        for each in run["rounds"]
    ]
    usages = [
        usage | {"input_tokens": usage["input_tokens"] + 2000} for usage in usages
    ]  # our prompt is longer
    agent.model.script = [
        *(look(f"f{n}", **usage) for n, usage in enumerate(usages[:-1])),
        Reply("Done.", **usages[-1]),
    ]
    with serving(harness):
        turn = agent.finished(agent.say("Fix it"))
    assert (turn["state"], turn["rounds"], len(agent.model.requests)) == ("done", 145, 145)


@pytest.mark.parametrize(
    ("limit", "value"), [("max_tokens", 5000), ("max_cost", 0.005), ("max_cost_per_day", 0.005)]
)
def test_cached_input_counts_a_tenth(agent, harness, limit, value):
    agent.model.script = [
        look(f"f{n}", input_tokens=10_000, cached_tokens=10_000, output_tokens=100) for n in range(9)
    ]
    price = {"input": 1, "cached": 0.1, "output": 1}
    harness.configure(models={"tiers": {"standard": {"model": "m", "price": price}}}, turn={limit: value})
    with serving(harness):
        turn = agent.finished(agent.say("go"))
    assert turn["rounds"] == 5 and f"{limit} = {value}" in turn["detail"]


def test_a_model_that_repeats_itself_is_told_and_then_stopped(agent, harness):
    agent.model.script = [look("missing", times=8), "I could not find the file."]
    with serving(harness):
        turn = agent.finished(agent.say("go"))
        answer = agent.call("TurnDetail", turn=turn["id"])["answer"]
    told = ["the same call" in result for result in agent.model.requests[7].results]
    assert told == [False, False, *[True] * 5]
    assert (turn["state"], turn["rounds"], answer) == ("limited", 8, "I could not find the file.")


@pytest.mark.parametrize(
    ("calls", "count"), [("aaaa", 4), ("abababab", 4), ("atbtctdt", 1), ("aaab", 1), ("", 0)]
)
def test_only_calls_that_bring_nothing_new_are_repeats(calls, count):
    uses = [ToolUse(1, f"{n}.0", "bash", call, "done", "", "") for n, call in enumerate(calls)]
    assert repeats.Repeats().count(uses) == count


def test_a_call_that_fills_each_reply_is_a_repeat_too(agent, harness):
    agent.model.script = [Reply(calls=look("missing").calls * 10, times=9), "Done."]
    with serving(harness):
        turn = agent.finished(agent.say("go"))
    assert (turn["state"], turn["rounds"]) == ("limited", 8)


def test_a_question_that_nobody_answers_is_a_repeat_too(agent):
    agent.model.script = [Reply(calls=[Call("ask_user", {"question": "Which?"})], times=9), "Done."]
    agent.start(events=True, approval_timeout_seconds=0.01)
    agent.open_issue()
    assert (agent.finished()["state"], agent.turn()["rounds"]) == ("limited", 8)


@pytest.mark.parametrize(
    ("answer", "is_unfinished"),
    [
        ("Read a.\n\n## Left to do\n\n- b", True),
        ("Read a. **Left to do:** none of the tests pass yet", True),
        ("Read a.\n\nWhat's left to do: b", True),
        ("Read both. There is nothing left to do, so I stop.", False),
        ("Read both.\n\n### Left to do\n- Nothing.", False),
        ("Read both.\n\n**Left to do:** none", False),
    ],
)
def test_only_a_list_of_work_left_makes_a_last_round_unfinished(answer, is_unfinished):
    assert budget.lists_work_left(answer) == is_unfinished


def test_many_edits_of_one_file_are_no_repeats(agent, harness):
    (agent.directory / "a").write_text("0")
    edits = [Call("edit_file", {"path": "a", "old": str(n), "new": str(n + 1)}) for n in range(9)]
    agent.replies(*(Reply(calls=[edit]) for edit in edits), "Done.")
    harness.configure(turn={"mode": "auto"})
    with serving(harness):
        assert agent.finished(agent.say("go"))["state"] == "done"
    assert agent.lines("a") == ["9"] and not any(
        "the same call" in each for each in agent.model.requests[-1].results
    )


def test_the_model_sums_up_within_the_round_limit(agent, harness):
    agent.model.script = [
        look("a"),
        look("b"),
        "Read two.\n\nLeft to do: c.",
        look("c"),
        look("d"),
        "All done.",
    ]
    harness.configure(turn={"max_rounds": 3})
    with serving(harness):
        first, second = (agent.finished(agent.say(text)) for text in ("Read all", "go on"))
    assert (first["state"], second["state"]) == ("limited", "done") and "max_rounds = 3" in first["detail"]
    assert ["Left to do" in result for result in agent.model.requests[2].results] == [False, True]


def test_a_limit_gives_an_account_where_the_model_does_not_and_the_turn_can_go_on(agent, harness):
    agent.model.script = {"enforce": "mistral", "reply": [look("a"), look("b"), "All done."]}
    harness.configure(turn={"max_rounds": 2})
    with serving(harness):
        first, second = (agent.finished(agent.say(text)) for text in ("Read all", "go on"))
        detail = agent.call("TurnDetail", turn=first["id"])
        answer = detail["answer"]
    assert detail["messages"] == []  # what the model was told of the ending is not shown as its words
    assert "Done so far: 2 tool calls" in answer and "Left to do" in answer
    assert second["state"] == "done" and answer in agent.model.requests[-1].body["messages"][-2]["content"]


@pytest.mark.parametrize(
    ("retry_seconds", "limit", "value"), [(60, "max_rounds", 3), (0, "max_rounds", 1), (0, "max_seconds", 1)]
)
def test_a_server_that_always_fails_does_not_hold_up_its_subject(agent, harness, retry_seconds, limit, value):
    agent.replies(Reply(status=504))
    harness.configure(llm={"retry_seconds": retry_seconds}, turn={limit: value})
    # Looking up a list price can take all of the one second on a busy machine.
    harness.configure(models={"tiers": {"standard": {"model": "m", "price": {"input": 1, "output": 1}}}})
    with serving(harness):
        turn = agent.finished(agent.say("go"))
    assert turn["state"] == "limited" and limit in turn["detail"] and "504" in turn["detail"]
    assert len(agent.model.requests) == value


def test_a_clock_that_steps_back_strands_no_turn(agent, harness):
    agent.model.script = [Reply(status=429, retry_after=600), "Fine."]
    with serving(harness):
        turn = agent.say("go")
        wait_until(lambda: agent.turn(turn).get("detail"))
        db, later = open_database(harness.database_path), time.time() + 3600
        with db.write_blocking() as connection:  # as it looks once the clock is an hour earlier
            turns.change(connection, turn, postponed_at=later, not_before=later + 600)
        db.close()
        agent.call("Wake")
        assert agent.finished(turn)["state"] == "done"


def test_a_clock_that_steps_back_caps_no_subject(agent, harness):
    agent.replies("Fine.")
    harness.configure(events={"max_turns_per_hour": 1})
    agent.start(events=True)
    agent.open_issue()
    agent.finished(1)
    with closing(sqlite3.connect(harness.database_path)) as db, db:
        db.execute("UPDATE event_outcomes SET time = time + 86400")  # as it looks from a day earlier
    agent.comment("And this too")
    assert agent.finished(2)["state"] == "done"
