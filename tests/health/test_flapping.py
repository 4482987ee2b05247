import asyncio
from types import SimpleNamespace

from harnessd.conductor.health.alerts import Alerts
from harnessd.conductor.health.problems import Problem
from harnessd.config import Config


def test_a_blip_is_not_told_and_what_comes_and_goes_does_not_ring_each_time(tmp_path):
    told, present = [], []

    async def channel(text):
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
