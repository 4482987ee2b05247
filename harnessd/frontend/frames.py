"""Follows a stream for a front end that may be slower than the model."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

Json = dict[str, Any]
HISTORY = 200  # the entries with which a chat opens
_TURNS_KEPT = 200


def frames(updates: AsyncGenerator[Json, None]) -> AsyncGenerator[Json, None]:
    """WatchChat's updates, with those that come while the caller draws merged into one.

    A turn's tool calls are put on its last reply, as `tools`.
    """
    return _merged(updates, _Chat())


def latest(states: AsyncGenerator[Json, None]) -> AsyncGenerator[Json, None]:
    """Skips each state that has been replaced by the time the caller is ready for it."""
    return _merged(states, _Latest())


async def _merged(updates: AsyncGenerator[Json, None], pending: "_Latest") -> AsyncGenerator[Json, None]:
    arrived = asyncio.Event()

    async def read() -> None:
        async with aclosing(updates):
            async for update in updates:
                pending.merge(update)
                arrived.set()

    reader = asyncio.create_task(read())
    reader.add_done_callback(lambda _: arrived.set())
    try:
        while True:
            await arrived.wait()
            arrived.clear()
            if (frame := pending.take()) is not None:
                yield frame
            if reader.done() and not arrived.is_set():
                reader.result()
                return
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)


class _Latest:
    def __init__(self) -> None:
        self._update: Json | None = None

    def merge(self, update: Json) -> None:
        self._update = update

    def take(self) -> Json | None:
        update, self._update = self._update, None
        return update


class _Chat(_Latest):
    def __init__(self) -> None:
        super().__init__()
        self._changed: dict[int, Json] = {}
        self._replaces = False
        self._replies: dict[int, dict[int, Json]] = {}  # by turn, then by entry
        self._tools: dict[int, list[Json]] = {}  # by turn

    def merge(self, update: Json) -> None:
        super().merge(update)
        if update.get("replace"):
            self._replaces, self._changed, self._replies, self._tools = True, {}, {}, {}
        tools: dict[int, list[Json]] = {}
        for call in update["tools"]:
            tools.setdefault(call["turn"], []).append(call)
        self._tools |= tools
        turns = set(tools)
        for entry in update["entries"]:
            self._changed[entry["id"]] = entry | {"tools": []}
            if entry["kind"] == "reply" and entry.get("turn_id"):
                self._replies.setdefault(entry["turn_id"], {})[entry["id"]] = self._changed[entry["id"]]
                turns.add(entry["turn_id"])
        for turn in turns:
            self._place_tools(turn)
        for turn in list(self._replies)[:-_TURNS_KEPT]:
            del self._replies[turn]
            self._tools.pop(turn, None)

    def take(self) -> Json | None:
        update, changed, self._changed = super().take(), self._changed, {}
        replaces, self._replaces = self._replaces, False
        entries = [changed[each] for each in sorted(changed)]
        return update and update | {"entries": entries, "tools": [], "replace": replaces}

    def _place_tools(self, turn: int) -> None:
        replies = self._replies.get(turn, {})
        last = max((entry["id"] for entry in replies.values() if entry["state"] != "withdrawn"), default=None)
        for entry_id, entry in replies.items():
            tools = self._tools.get(turn, []) if entry_id == last else []
            if entry["tools"] != tools:
                replies[entry_id] = self._changed[entry_id] = entry | {"tools": tools}
