"""Removes messages that Telegram took without our hearing of it, and that were therefore sent again.

Telegram numbers a bot's messages in one run, so such a message has one of the few numbers that are missing
between the last that was known before it and that of the next message sent.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from typing import TypeVar

import msgspec

from harnessd.conductor.telegram.api import BotApi, TelegramError
from harnessd.conductor.telegram.pages import CURSOR
from harnessd.service import log
from harnessd.waiting import retry

T = TypeVar("T")
Budget = Callable[[], AbstractAsyncContextManager[None]]
_FIRST_SUPERGROUP = -(10**12)
_WIDEST_GAP = 500
_MOST_CANDIDATES = 8
_TRIES = 4
_CALL_SECONDS = 10.0
# Wait this long first: an answer or an update on its way may explain a missing id.
_SETTLING_SECONDS = 2.0
_PROBE = {"inline_keyboard": [[{"text": "…", "callback_data": "-"}]]}


class _Edited(msgspec.Struct):
    text: str = ""
    caption: str = ""


class MessageIds:
    """The latest message ids. Each supergroup counts for itself, and all other chats together."""

    def __init__(self) -> None:
        self._runs: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=2 * _WIDEST_GAP))

    def of(self, chat_id: int) -> deque[int]:
        return self._runs[chat_id if chat_id <= _FIRST_SUPERGROUP else 0]

    def note(self, chat_id: int, message_id: int) -> None:
        self.of(chat_id).append(message_id)

    def newest(self, chat_id: int) -> int:
        return max(self.of(chat_id), default=0)


class Duplicates:
    def __init__(self, api: BotApi, chat_id: int, ids: MessageIds) -> None:
        self._api = api
        self._chat_id = chat_id
        self._ids = ids
        self._after = 0  # the newest id known before the first unanswered send
        self._texts: set[str] = set()
        self.candidates: dict[int, set[str]] = {}  # by message id, the texts that a duplicate would have

    @property
    def newest(self) -> int:
        """Messages up to this id have been checked for duplicates, so the next search starts above it."""
        return self._after or self._ids.newest(self._chat_id)

    def expect(self, after: int, texts: Iterable[str]) -> None:
        """A message with one of these texts may have landed, with an id above `after`."""
        self._after = self._after or after
        self._texts.update(texts)

    def sent(self, message_id: int) -> None:
        self._ids.note(self._chat_id, message_id)
        if self._after and message_id - self._after <= _WIDEST_GAP:
            missing = set(range(self._after + 1, message_id)).difference(self._ids.of(self._chat_id))
            self.candidates |= dict.fromkeys(sorted(missing)[:_MOST_CANDIDATES], self._texts)
        self._after, self._texts = 0, set()

    async def remove(self, candidates: dict[int, set[str]], budget: Budget) -> None:
        await asyncio.sleep(_SETTLING_SECONDS)
        for message_id, texts in candidates.items():
            if message_id not in self._ids.of(self._chat_id):
                with suppress(TelegramError):
                    await self._examine(message_id, texts, budget)

    async def _examine(self, message_id: int, texts: set[str], budget: Budget) -> None:
        target = {"chat_id": self._chat_id, "message_id": message_id}
        # The Bot API cannot read a message, but editing one of the bot's own returns its text.
        async with budget():
            edited = await self._call_with_retries(
                "editMessageReplyMarkup", _Edited, **target, reply_markup=_PROBE
            )
        if (edited.text or edited.caption) in texts or edited.text.endswith(CURSOR):
            await self._call_with_retries(
                "deleteMessages", bool, chat_id=self._chat_id, message_ids=[message_id]
            )
            log.info("Telegram: removed a message that was sent twice", chat=self._chat_id)
        else:
            async with budget():
                await self._call_with_retries("editMessageReplyMarkup", _Edited, **target)

    async def _call_with_retries(self, method: str, result: type[T], /, **parameters: object) -> T:
        return await retry(lambda: self._api.call(method, result, _CALL_SECONDS, **parameters), tries=_TRIES)
