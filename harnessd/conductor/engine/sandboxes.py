"""Gives each attempt its sandbox, and keeps that of a turn which waits for the model's server."""

from collections.abc import Collection

from harnessd.agent.runtime import RunningTurn, SandboxFactory, TurnSandbox
from harnessd.errors import ModelError


class Sandboxes:
    def __init__(self, factory: SandboxFactory) -> None:
        self._factory = factory
        self._kept: dict[int, TurnSandbox] = {}  # by turn
        self.most_kept = 0  # in a long outage every queued turn comes to wait, so there is a bound

    @property
    def waiting(self) -> Collection[int]:
        return list(self._kept)

    async def give(self, turn: RunningTurn) -> bool:
        """Sets `turn.sandbox`, until `turn.cleanup` closes. True if it is that of the attempt before."""
        is_kept = turn.id in self._kept and self._kept[turn.id].resume(turn)
        if not is_kept:
            await self.end(turn.id)
        sandbox = turn.sandbox = self._kept.pop(turn.id) if is_kept else self._factory(turn)

        async def release(_kind: object, error: BaseException | None, _trace: object) -> None:
            will_resume = isinstance(error, ModelError) and not error.permanent
            if will_resume and len(self._kept) < self.most_kept and sandbox.suspend():
                self._kept[turn.id] = sandbox
            else:
                await sandbox.close()

        turn.cleanup.push_async_exit(release)
        return is_kept

    async def end(self, turn_id: int) -> None:
        if sandbox := self._kept.pop(turn_id, None):
            await sandbox.close()
