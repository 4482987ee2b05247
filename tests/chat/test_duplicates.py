"""Which messages the search for a lost copy touches."""

import asyncio
from contextlib import nullcontext

import pytest

from harnessd.conductor.telegram import duplicates
from harnessd.conductor.telegram.duplicates import Duplicates, MessageIds

NOW = 1_000_000
OTHERS = dict.fromkeys(range(2, 14), ("Another program's", NOW - 3600))


class Api:
    def __init__(self, messages):
        self.messages, self.edited, self.deleted = messages, set(), []

    async def call(self, method, result, seconds, message_id=0, message_ids=(), **_):
        if method == "deleteMessages":
            return self.deleted.extend(message_ids)
        self.edited.add(message_id)
        text, date = self.messages[message_id]
        return result(text=text, date=date)


@pytest.mark.parametrize(
    ("landed", "edited"),
    [([14, 15], {14, 15}), ([14], {13, 14}), ([], {13})],
    ids=["both sends landed", "one did", "neither did"],
)
def test_the_search_ends_at_the_last_copy_or_at_an_older_message(monkeypatch, landed, edited):
    monkeypatch.setattr(duplicates, "_SETTLING_SECONDS", 0)
    api = Api(OTHERS | dict.fromkeys(landed, ("Hello", NOW)))
    finder = Duplicates(api, 1000, MessageIds())
    for _ in range(2):
        finder.expect(1, ["Hello"], NOW)
    finder.sent(max(api.messages) + 1)
    asyncio.run(finder.remove(*finder.due, nullcontext))
    assert (sorted(api.deleted), api.edited) == (landed, edited)
