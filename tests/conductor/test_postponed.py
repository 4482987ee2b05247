import time

from harnessd.conductor.engine import engine, queue
from harnessd.store import turns
from harnessd.testing.model import Reply
from harnessd.waiting import wait_at_most
from tests.conductor.in_process import serving
from tests.support import wait_until


def test_a_turn_that_falls_due_while_the_queue_is_searched_does_not_wait_for_a_sweep(agent, monkeypatch):
    """A timer may ring a little early, as uvloop's count in milliseconds."""

    def search_until_it_is_due(connection, *arguments, search=turns.ready, **options):
        found = search(connection, *arguments, **options)
        if (turn := turns.postponed(connection)) and turn.not_before - time.time() < 0.2:
            wait_until(lambda: time.time() > turn.not_before)
        return found

    monkeypatch.setattr(turns, "ready", search_until_it_is_due)
    monkeypatch.setattr(engine, "wait_at_most", lambda woken, seconds: wait_at_most(woken, seconds - 0.1))
    monkeypatch.setattr(engine, "_SWEEP_SECONDS", 3600)
    monkeypatch.setattr(queue, "_FIRST_DELAY_SECONDS", 0.5)
    agent.replies(Reply(status=503, error="loading", times=1), "Back.")
    with serving(agent.harness):
        agent.say("go")
        assert agent.finished()["state"] == "done"
