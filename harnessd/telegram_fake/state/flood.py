"""Telegram's flood limits. No exact rule is published; these follow its FAQ."""

import math
from collections import deque

from harnessd.telegram_fake.errors import TooManyRequests

PRIVATE_BURST = 8  # then one message a second
GROUP_PER_MINUTE = 20
BOT_PER_SECOND = 30


class FloodControl:
    def __init__(self) -> None:
        self._drained_at: dict[tuple[int, int], float] = {}
        self._windows: dict[tuple[int, int], deque[float]] = {}
        self._webhook_set_at: dict[int, float] = {}
        self._swept_at = 0.0

    def admit_message(self, bot_id: int, chat_id: int, now: float, *, is_paid: bool = False) -> None:
        """Count a message or an edit, or refuse it. A refused one does not count."""
        self._sweep(now)
        overall = self._windows.setdefault((bot_id, 0), deque(maxlen=BOT_PER_SECOND))
        if not is_paid:
            _refuse_if_positive(_wait_for_room(overall, 1, now))
        if chat_id > 0:
            drained_at = max(now, self._drained_at.get((bot_id, chat_id), now)) + 1
            _refuse_if_positive(drained_at - now - PRIVATE_BURST)
            self._drained_at[bot_id, chat_id] = drained_at
        else:
            recent = self._windows.setdefault((bot_id, chat_id), deque(maxlen=GROUP_PER_MINUTE))
            _refuse_if_positive(_wait_for_room(recent, 60, now))
            recent.append(now)
        overall.append(now)

    def admit_webhook(self, bot_id: int, now: float) -> None:
        _refuse_if_positive(self._webhook_set_at.get(bot_id, 0) + 1 - now)
        self._webhook_set_at[bot_id] = now

    def _sweep(self, now: float) -> None:
        if now - self._swept_at > 60:
            self._swept_at = now
            self._drained_at = {key: at for key, at in self._drained_at.items() if at > now}
            self._windows = {key: sent for key, sent in self._windows.items() if sent and sent[-1] > now - 60}


def _wait_for_room(sent: deque[float], seconds: float, now: float) -> float:
    return sent[0] + seconds - now if len(sent) == sent.maxlen else 0


def _refuse_if_positive(wait: float) -> None:
    if wait > 0:
        raise TooManyRequests(math.ceil(wait))
