"""One worker's attempt at a claimed turn, from where it stands to its report."""

import asyncio
from collections.abc import Callable

from harnessd.agent.runtime import LimitReached, Runtime
from harnessd.agent.workspace import Workspace
from harnessd.conductor.engine.origin import Origin, Postponed, Skipped
from harnessd.conductor.engine.queue import Queue
from harnessd.conductor.engine.reports import write_report
from harnessd.conductor.engine.routing import route
from harnessd.conductor.engine.running import StoredTurn
from harnessd.conductor.engine.tool_calls import GatedCalls
from harnessd.config import Config
from harnessd.errors import HarnessError, ModelError, StoreUnavailable
from harnessd.service import log
from harnessd.store import Database, history, turns
from harnessd.store.turns import Outcome, Turn

_OUTCOMES: dict[type, Outcome] = {LimitReached: "limited", Skipped: "skipped"}
Equip = Callable[[Turn, Workspace], tuple[StoredTurn, GatedCalls]]


class Attempt:
    def __init__(
        self, config: Config, db: Database, queue: Queue, runtime: Runtime, equip: Equip, turn: Turn
    ) -> None:
        self._config = config
        self._db = db
        self._queue = queue
        self._runtime = runtime
        self._equip = equip
        self._origin: Origin = queue.origins[turn.origin]
        self.turn = turn
        self.running: StoredTurn | None = None
        self.calls: GatedCalls | None = None
        self.error: HarnessError | None = None  # what ended or postponed it

    async def run(self) -> None:
        """Raises only if cancelled, or if the database cannot be written."""
        try:
            if not self.turn.outcome:
                await self._take()
            if self.turn.state in turns.UNFINISHED:
                await self._report()
        except (Postponed, ModelError) as error:
            self.error = error
            asked = error.retry_after if isinstance(error, ModelError) else None
            async with self._db.write() as connection:
                self._queue.postpone(connection, turns.get(connection, self.turn.id), str(error), asked or 0)
        except StoreUnavailable:
            raise
        except Exception as error:
            log.exception("a turn crashed", turn=self.turn.id, event=self.turn.event_id)
            self.error = HarnessError(f"the turn crashed: {error!r}")
            async with self._db.write() as connection:
                self._queue.crashed(connection, turns.get(connection, self.turn.id))

    async def _take(self) -> None:
        try:
            answer = await self._converse()
        except HarnessError as error:
            temporary = isinstance(error, ModelError) and not error.permanent
            if temporary or isinstance(error, Postponed | StoreUnavailable):
                raise
            self.error = error
            await self._conclude(_OUTCOMES.get(type(error), "failed"), str(error))
        else:
            await self._conclude("done", answer=answer)

    async def _converse(self) -> str:
        chosen = route(self._config, self.turn.task_class)
        async with self._db.write() as connection:
            self.turn = turns.change(
                connection, self.turn.id, task_class=chosen.task_class, tier=chosen.tier, model=chosen.model
            )
            self._queue.note(connection, "started", self.turn, model=chosen.model)
        workspace = await self._origin.prepare(self.turn)
        self.running, self.calls = self._equip(self.turn, workspace)
        async with self.running.cleanup, self.running.clock.enforced():
            return await self._runtime.run(self.running)

    async def _conclude(self, outcome: Outcome, detail: str = "", answer: str | None = None) -> None:
        async with self._db.write() as connection:
            if self.running:
                self.running.change(connection)
                answer = self.running.whole_answer(answer or self.running.progress.text or None)
            self.turn = self._queue.conclude(connection, self.turn, outcome, detail, answer)
            if not self._origin.writes_reports or outcome == "skipped":
                self.turn = self._queue.finish(connection, self.turn)

    async def _report(self) -> None:
        report = remark = ""
        if self._origin.writes_reports:
            try:
                remark = await self._origin.wrap_up(self.turn)
            except (Postponed, StoreUnavailable):
                raise
            except HarnessError as error:
                await self._conclude("failed", str(error), self.turn.answer)
            with self._db.read() as connection:
                uses = history.tool_uses_of(connection, self.turn.id)
            try:
                report = await asyncio.to_thread(write_report, self._config, self.turn, uses, remark)
            except OSError as error:
                raise Postponed(f"cannot write the report: {error}") from None
        async with self._db.write() as connection:
            self.turn = self._queue.finish(connection, turns.get(connection, self.turn.id), report)
