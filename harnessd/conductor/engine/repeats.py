"""Notices a model that makes the same call again and again, and gets the same result."""

from collections import defaultdict
from collections.abc import Iterable

from harnessd.agent.runtime import LimitReached
from harnessd.store.history import ToolUse

_WARNED_AT = 3
_ENDED_AT = 8


class Repeats:
    """In how many replies one call has had one result, since any call last brought something new.

    So a test that fails in the same way after each new edit is no repeat, while two calls that take turns are.
    """

    def __init__(self) -> None:
        self.last_use_id = 0
        self._seen: set[int] = set()
        self._replies: defaultdict[int, set[str]] = defaultdict(set)

    def count(self, new_uses: Iterable[ToolUse]) -> int:
        for use in new_uses:
            outcome = hash((use.tool, use.text, use.result))
            if outcome not in self._seen:
                self._seen.add(outcome)
                self._replies.clear()
            self._replies[outcome].add(use.key.partition(".")[0])
            self.last_use_id = use.id or 0
        return max(map(len, self._replies.values()), default=0)


def note(repeats: int) -> str:
    if repeats < _WARNED_AT:
        return ""
    return (
        f"\n\n[harnessd: you have made the same call {repeats} times, with the same result. Try another way, or tell "
        f"the user what blocks you. To wait for something, do so within one command. At {_ENDED_AT}, the turn ends.]"
    )


def check(repeats: int) -> None:
    if repeats >= _ENDED_AT:
        raise LimitReached(
            f"the model repeated one call {repeats} times with the same result", allows_summary=True
        )
