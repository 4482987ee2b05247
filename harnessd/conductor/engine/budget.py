"""The limits of one turn."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from harnessd.agent.messages import counted_tokens
from harnessd.agent.runtime import LimitReached
from harnessd.config.turn import Turn as Limits
from harnessd.store.history import ToolUse
from harnessd.store.spending import Spent
from harnessd.store.turns import Turn
from harnessd.text import counted, one_line

_LISTED_STEPS = 5
_LAST_SHARE = 0.95
# The model's own account comes within the limits. This heading in it tells an unfinished turn from a finished one.
LEFT_TO_DO = "Left to do"
WRAP_UP = (
    "\n\n[harnessd: this turn is about to reach a limit, so call no more tools in it. Tell the user what is done. "
    f'If anything is unfinished, list it under exactly this English heading: "{LEFT_TO_DO}".]'
)
_HEADING = rf"(?im)(?:^|[.!] )[\W\d_]{{0,12}}(?:what.{{0,3}}s )?{LEFT_TO_DO}"
_NOTHING = r"(?i)[\W_]*(?:(?:nothing|none|n/a)\b(?! of)|\Z)"


def reached(limits: Limits, turn: Turn, today: Spent) -> LimitReached | None:
    return _reached(limits, turn, 0, 1) or daily_limit(limits, today)


def nearly_reached(limits: Limits, turn: Turn) -> LimitReached | None:
    """A limit that leaves room for little more than one request."""
    return _reached(limits, turn, 1, _LAST_SHARE)


def lists_work_left(answer: str) -> bool:
    """Models that have finished still write "Left to do: nothing", or use those words in a sentence."""
    nothing = re.compile(_NOTHING)
    return any(not nothing.match(answer, heading.end()) for heading in re.finditer(_HEADING, answer))


def _reached(limits: Limits, turn: Turn, more_rounds: int, share: float) -> LimitReached | None:
    if turn.rounds + turn.failed_requests + more_rounds >= limits.max_rounds:
        return _limit("round", "max_rounds", limits)
    if counted_tokens(turn.tokens, turn.cached_tokens) >= limits.max_tokens * share:
        return _limit("token", "max_tokens", limits)
    if (turn.cost or 0) >= limits.max_cost * share:
        return _limit("cost", "max_cost", limits)
    if turn.seconds >= limits.max_seconds * share:
        return _limit("time", "max_seconds", limits)
    return None


def _limit(kind: str, key: str, limits: Limits, until: str = "") -> LimitReached:
    return LimitReached(f"the {kind} limit was reached ([turn] {key} = {getattr(limits, key):.15g}){until}")


def daily_limit(limits: Limits, today: Spent) -> LimitReached | None:
    until = ", and holds until midnight UTC"
    if today.counted_tokens >= limits.max_tokens_per_day:
        return _limit("daily token", "max_tokens_per_day", limits, until)
    if today.dollars >= limits.max_cost_per_day:
        return _limit("daily cost", "max_cost_per_day", limits, until)
    return None


def account(last_words: str, uses: Sequence[ToolUse]) -> str:
    """What is done and what is left of a turn that a limit has ended, when the model cannot be asked."""
    steps = [f"- {use.tool}, {use.state}: `{_first_line(use.text)}`" for use in uses[-_LISTED_STEPS:]]
    done = (
        f"Done so far: {counted(len(uses), 'tool call')}, ending with:" if uses else "No tool was used yet."
    )
    left = f'{LEFT_TO_DO}: the rest of the request. The work so far is kept, and "go on" continues it.'
    return "\n\n".join(filter(None, (last_words.strip(), done, "\n".join(steps), left)))


def _first_line(text: str) -> str:
    return one_line(text.strip().partition("\n")[0], 100).replace("`", "'")


class Clock:
    """A turn's working time, over all its attempts. It stands still while the turn waits."""

    def __init__(self, limits: Limits, seconds_before: float) -> None:
        self._limits = limits
        self._counted = seconds_before
        self._since = time.monotonic()
        self._waits = 0
        self._timeout: asyncio.Timeout | None = None

    @property
    def seconds(self) -> float:
        return self._counted + (0 if self._waits else time.monotonic() - self._since)

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """Interrupts the block, also in mid-request or mid-command, when the time is up."""
        try:
            async with asyncio.timeout(self._limits.max_seconds - self.seconds) as timeout:
                self._timeout = timeout
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise _limit("time", "max_seconds", self._limits) from None
        finally:
            self._timeout = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._count_wait(1)
        try:
            yield
        finally:
            self._count_wait(-1)

    def _count_wait(self, change: int) -> None:
        self._counted, self._since = self.seconds, time.monotonic()
        self._waits += change
        if self._timeout and not self._timeout.expired():
            deadline = asyncio.get_running_loop().time() + self._limits.max_seconds - self._counted
            self._timeout.reschedule(None if self._waits else deadline)
