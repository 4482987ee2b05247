"""One worker's attempt at a claimed turn, from where it stands to its report."""

import asyncio
from dataclasses import asdict

from harnessd.conductor.engine.budget import LimitReached
from harnessd.conductor.engine.context import Surroundings, TurnContext
from harnessd.conductor.engine.origin import Origin, Postponed, Skipped
from harnessd.conductor.engine.queue import Queue
from harnessd.conductor.engine.reports import write_report
from harnessd.conductor.engine.routing import route
from harnessd.conductor.engine.tool_use import ToolUses
from harnessd.errors import HarnessError, ModelError, StoreUnavailable
from harnessd.runtimes.base import Runtime
from harnessd.service import log
from harnessd.store import history, turns
from harnessd.store.turns import Outcome, Turn


class Attempt:
    def __init__(
        self, around: Surroundings, queue: Queue, runtime: Runtime, origin: Origin, turn: Turn
    ) -> None:
        self._around = around
        self._queue = queue
        self._runtime = runtime
        self._origin = origin
        self.turn = turn
        self.context: TurnContext | None = None
        self.tools: ToolUses | None = None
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
            with self._around.db.write_blocking() as connection:
                self._queue.postpone(connection, turns.get(connection, self.turn.id), str(error), asked or 0)
        except StoreUnavailable:
            raise
        except Exception as error:
            log.exception("a turn crashed", turn=self.turn.id, event=self.turn.event_id)
            self.error = HarnessError(f"the turn crashed: {error!r}")
            with self._around.db.write_blocking() as connection:
                self._queue.crashed(connection, turns.get(connection, self.turn.id))

    async def _take(self) -> None:
        try:
            answer = await self._converse()
        except HarnessError as error:
            passing = isinstance(error, ModelError) and not error.permanent
            if passing or isinstance(error, Postponed | StoreUnavailable):
                raise
            self.error = error
            self._conclude(_outcome_of(error), str(error))
        else:
            self._conclude("done", answer=answer)

    async def _converse(self) -> str:
        chosen = route(self._around.config, self.turn.task_class)
        with self._around.db.write_blocking() as connection:
            self.turn = turns.change(connection, self.turn.id, **asdict(chosen))
            self._queue.note(connection, "started", self.turn, model=chosen.model)
        self.context = TurnContext(self._around, self.turn, await self._origin.prepare(self.turn))
        self.tools = ToolUses(self.context)
        async with self.context.clock.enforced():
            return await self._runtime.run(self.context, self.tools)

    def _conclude(self, outcome: Outcome, detail: str = "", answer: str | None = None) -> None:
        with self._around.db.write_blocking() as connection:
            if self.context:
                self.context.change(connection)
                answer = answer or self.context.progress.text or None
            self.turn = self._queue.conclude(connection, self.turn, outcome, detail, answer)
            if not self._origin.writes_reports or outcome == "skipped":
                self.turn = self._queue.finish(connection, self.turn)

    async def _report(self) -> None:
        report = ""
        if self._origin.writes_reports:
            remark = await self._wrap_up()
            with self._around.db.read() as connection:
                uses = history.tool_uses_of(connection, self.turn.id)
            try:
                report = await asyncio.to_thread(write_report, self._around.config, self.turn, uses, remark)
            except OSError as error:
                raise Postponed(f"cannot write the report: {error}") from None
        with self._around.db.write_blocking() as connection:
            self.turn = self._queue.finish(connection, turns.get(connection, self.turn.id), report)

    async def _wrap_up(self) -> str:
        try:
            return await self._origin.wrap_up(self.turn)
        except (Postponed, StoreUnavailable):
            raise
        except HarnessError as error:
            with self._around.db.write_blocking() as connection:
                self.turn = self._queue.conclude(
                    connection, self.turn, "failed", str(error), self.turn.answer
                )
            return ""


def _outcome_of(error: HarnessError) -> Outcome:
    if isinstance(error, LimitReached):
        return "limited"
    return "skipped" if isinstance(error, Skipped) else "failed"
