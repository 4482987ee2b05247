import asyncio
from types import SimpleNamespace

from harnessd.conductor.health.alerts import Alerts
from harnessd.conductor.health.problems import Problem
from harnessd.config import Config
from harnessd.errors import HarnessError


def test_a_blip_is_not_told_and_what_comes_and_goes_does_not_ring_each_time(tmp_path):
    told, present = [], []

    async def channel(text, _id):
        told.append(text.split()[1])

    async def play():
        alerts = Alerts(Config(state_dir=tmp_path), SimpleNamespace(problems=lambda: present), [channel])
        for now in range(0, 7200, 10):
            is_down = now < 20 or (now < 3600 and now % 200 >= 100)
            present[:] = [Problem("gitea", "gitea is down")] * is_down
            await alerts.look(now)
            assert now >= 130 or not told

    asyncio.run(play())
    assert told == ["Needs", "Cleared:", "Needs", "Cleared:"]


def test_a_restart_does_not_clear_an_outage_that_it_has_yet_to_meet_and_a_refused_alert_is_sent_later(
    tmp_path,
):
    told, present, refusals = [], [], [HarnessError("Telegram is down")]
    outage = Problem("gitea", "gitea is down", is_relearnt=True)

    async def channel(text, _id):
        if refusals:
            raise refusals.pop()
        told.append(text.split()[1])

    async def play():
        for is_down in (lambda now: True, lambda now: now > 60, lambda now: False):
            health = SimpleNamespace(problems=lambda: present)
            alerts = Alerts(Config(state_dir=tmp_path), health, [channel])
            for now in range(0, 200, 10):
                present[:] = [outage] * is_down(now)
                await alerts.look(now)

    asyncio.run(play())
    assert told == ["Needs", "Cleared:"]
