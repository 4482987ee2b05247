"""What the control calls share."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypedDict

from harnessd.telegram_fake.errors import ApiError, Impossible
from harnessd.telegram_fake.markup import MarkupError
from harnessd.telegram_fake.state.records import Post
from harnessd.telegram_fake.state.storage import Batch
from harnessd.telegram_fake.state.world import World
from harnessd.telegram_fake.user.seat import Seat, Who
from harnessd.waiting import wait_at_most


class Sent(TypedDict):
    update_id: int | None
    message_id: int | None
    query_id: str | None
    chat_id: int


class ControlCalls:
    def __init__(self, world: World, url: str) -> None:
        self._world = world
        self._url = url

    async def _act(self, who: Who, action: Callable[[Seat], Post | str | int | None]) -> Sent:
        """An action gives the message that it made or that message's id, or the id of its query."""
        async with self._changing():
            seat = Seat.take(self._world, who)
            return sent_by(seat, action(seat))

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        try:
            yield
        except (ApiError, MarkupError) as error:
            raise Impossible(f"Telegram refuses: {error.description.partition(': ')[2]}") from None
        await self._world.storage.committed()

    @contextmanager
    def _watching(self, matters: Callable[[Batch], object]) -> Iterator[asyncio.Event]:
        """An event that is set by each commit that matters, and by a stop."""
        changed = asyncio.Event()

        def on_commit(batch: Batch) -> None:
            if matters(batch) or batch.wiped or self._world.stopping.is_set():
                changed.set()

        self._world.storage.on_commit.add(on_commit)
        try:
            yield changed
        finally:
            self._world.storage.on_commit.discard(on_commit)


def sent_by(seat: Seat, outcome: Post | str | int | None) -> Sent:
    message_id = outcome.message.message_id if isinstance(outcome, Post) else outcome
    return {
        "update_id": seat.last_update_id,
        "message_id": message_id if isinstance(message_id, int) else None,
        "query_id": outcome if isinstance(outcome, str) else None,
        "chat_id": seat.chat.id,
    }


async def next_change(changed: asyncio.Event, seconds: float | None = None) -> bool:
    """False if the time ran out first."""
    await wait_at_most(changed, seconds)
    happened = changed.is_set()
    changed.clear()
    return happened
