"""Telegram's turn is in the shipped scenarios. The page and Claude Code are in tests/real."""

import pytest

from tests.assistant import story
from tests.assistant.people import person_at


@pytest.fixture(scope="module")
def rig():
    with story.staged() as rig:
        yield rig


@pytest.mark.parametrize("front_end", ["tui", "remote-tui", "a2a"])
def test_every_feature(rig, front_end, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with person_at(front_end, rig, tmp_path) as person:
        story.tell(rig, person)
