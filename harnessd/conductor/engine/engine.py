"""The one turn engine: claims turns from the queue, runs them side by side, and takes back lost ones."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress

from harnessd.conductor.engine.attempt import Attempt
from harnessd.conductor.engine.budget import daily_limit
from harnessd.conductor.engine.context import Surroundings
from harnessd.conductor.engine.leases import Worker
from harnessd.conductor.engine.origin import Audience, Origin, Progress
from harnessd.conductor.engine.participants import Actor
from harnessd.conductor.engine.prompts import Prompts
from harnessd.conductor.engine.queue import Queue
from harnessd.conductor.engine.routing import missing_model
from harnessd.conductor.engine.slots import Slots
from harnessd.config import Config
from harnessd.errors import HarnessError, StoreUnavailable
from harnessd.runtimes.base import Runtime
from harnessd.service import log
from harnessd.store import Connection, Database, after_commit, audit, conversations, turns
from harnessd.store.turns import Turn
from harnessd.waiting import wait_at_most

# No wake-up comes when `once` dies beside us, when a new day begins, or when a full disk has room again.
_SWEEP_SECONDS = 30.0
_STORE_RETRY_SECONDS = 2.0
_REQUEST_GRACE_SECONDS = 3.0
# Turns that have crashed this often run one at a time, so that the one to blame takes no others with it.
_SUSPECT_CRASHES = 2


class Engine:
    def __init__(self, config: Config, db: Database, runtime: Runtime | None, audience: Audience) -> None:
        """Without a `runtime`, turns stay queued."""
        self.config = config
        self.db = db
        self.runtime = runtime
        self.origins: dict[str, Origin] = {}
        self.prompts = Prompts(db, audience, config.turn.approval_timeout_seconds)
        self._woken = asyncio.Event()
        self._slots = Slots(config.turn.max_concurrent, self.wake)
        self._around = Surroundings(config, db, audience, self.prompts, self._slots)
        self.queue = Queue(self._around, self.origins, self.wake)
        self._worker = Worker(config.state_dir)
        self._attempts: dict[int, tuple[Attempt, asyncio.Task[None]]] = {}
        self._store_failed_at = 0.0

    def wake(self) -> None:
        self._woken.set()

    def progress(self, turn_id: int) -> Progress:
        context = self._attempts[turn_id][0].context if turn_id in self._attempts else None
        return context.progress if context else Progress()

    def held_because(self, connection: Connection, conversation_id: int | None = None) -> str:
        """Why queued turns are not running, or nothing."""
        if problem := missing_model(self.config) or daily_limit(
            self.config.turn, turns.spent_today(connection)
        ):
            return str(problem)
        waiting = turns.postponed(connection, conversation_id)
        return f"turn {waiting.id} will be tried again: {waiting.detail}" if waiting else ""

    def is_session_wanted(self, session_id: str) -> bool:
        with self.db.read() as connection:
            known = conversations.by_session(connection, session_id)
            return known is not None or turns.has_unfinished_in_session(connection, session_id)

    async def run(self) -> None:
        """Keep the queue moving, until cancelled."""
        while True:
            self._woken.clear()
            try:
                seconds = self._schedule()
            except StoreUnavailable as error:
                log.error(str(error))
                seconds = _STORE_RETRY_SECONDS
            await wait_at_most(self._woken, seconds)

    def claim(self, connection: Connection, turn_id: int) -> Attempt | None:
        """An attempt for the caller to run once it has committed. None if the turn is not ours to take."""
        turn = turns.claim(connection, turn_id, self._worker.id)
        if turn is None or self.runtime is None:
            return None
        return Attempt(self._around, self.queue, self.runtime, self.origins[turn.origin], turn)

    def recover(self) -> None:
        """Put the turns that no live worker is running back in the queue."""
        with self.db.read() as connection:
            if not self._lost(connection):
                return
        with self.db.write_blocking() as connection:
            for turn_id, worker in self._lost(connection):
                if worker == self._worker.id:
                    self.queue.release(connection, turn_id)
                else:
                    self.queue.crashed(connection, turns.get(connection, turn_id))

    def cancel(self, connection: Connection, turn: Turn, actor: Actor) -> None:
        """Stop an unfinished turn. What it has written so far is kept as its answer."""
        if turn.outcome:
            return
        if turn.worker is not None and self._worker.is_other_alive(turn.worker):
            raise HarnessError(f"turn {turn.id} is being run by another process", "Stop that process")
        audit.record(connection, "turn.stopped", turn=turn.id, **actor.fields)
        written = self.progress(turn.id).text or None
        turn = self.queue.conclude(connection, turn, "cancelled", f"stopped by {actor.participant}", written)
        if self.origins[turn.origin].writes_reports and self.runtime:
            self.queue.release(connection, turn.id)
        else:
            self.queue.finish(connection, turn)
        if turn.id in self._attempts:
            after_commit(connection, self._attempts[turn.id][1].cancel)

    def screen(self, session_id: str) -> str:
        return self._with_screens().screen(session_id)

    def watch_screen(self, session_id: str) -> AsyncGenerator[str, None]:
        return self._with_screens().watch_screen(session_id)

    def _with_screens(self) -> Runtime:
        if self.runtime is None:
            raise HarnessError("no runtime is configured, so there is no screen")
        return self.runtime

    def end_session(self, connection: Connection, session_id: str) -> None:
        if runtime := self.runtime:
            after_commit(connection, lambda: runtime.end_session(session_id))

    async def stop(self, command_seconds: float) -> None:
        """Leave every turn where it can resume. A running command gets time to end, as it is never repeated."""
        self._around.stopping = True
        await asyncio.gather(
            *(self._wind_down(*each, command_seconds) for each in list(self._attempts.values()))
        )
        with suppress(StoreUnavailable):
            self.recover()

    async def _wind_down(self, attempt: Attempt, task: asyncio.Task[None], command_seconds: float) -> None:
        if attempt.tools and attempt.tools.running:
            await asyncio.wait([task], timeout=command_seconds)
        elif not (attempt.context and attempt.context.turn.state == "waiting"):
            await asyncio.wait([task], timeout=_REQUEST_GRACE_SECONDS)
        task.cancel()
        await asyncio.wait([task])

    def _lost(self, connection: Connection) -> list[tuple[int, int]]:
        return [
            (turn_id, worker)
            for turn_id, worker in turns.leases(connection)
            if turn_id not in self._attempts and not self._worker.is_other_alive(worker)
        ]

    def _schedule(self) -> float:
        """Start what can start, and give the seconds until that is worth trying again unasked."""
        if (pause := self._store_failed_at + _STORE_RETRY_SECONDS - time.time()) > 0:
            return min(pause, _STORE_RETRY_SECONDS)
        self.recover()
        if self.runtime is None or not self._slots.free:
            return _SWEEP_SECONDS
        with self.db.read() as connection:
            chosen = self._choose(connection)
            due = turns.next_due(connection)
        if chosen:
            with self.db.write_blocking() as connection:
                attempts = [self.claim(connection, turn.id) for turn in chosen]
            for attempt in filter(None, attempts):
                self.start(attempt)
        return min(_SWEEP_SECONDS, due - time.time()) if due else _SWEEP_SECONDS

    def _choose(self, connection: Connection) -> list[Turn]:
        running = [
            attempt.context.turn if attempt.context else attempt.turn
            for attempt, _ in self._attempts.values()
        ]
        ready = turns.ready(
            connection,
            self._slots.free + self.config.turn.max_concurrent,
            origins=list(self.origins),
            # A stopped turn's command may take a moment to die.
            busy=[turn.conversation_id for turn in running],
            may_begin=not daily_limit(self.config.turn, turns.spent_today(connection)),
        )
        suspects = [turn for turn in ready if turn.crashes >= _SUSPECT_CRASHES]
        one_runs = any(turn.crashes >= _SUSPECT_CRASHES and turn.state == "running" for turn in running)
        return [turn for turn in ready if turn not in suspects[0 if one_runs else 1 :]][: self._slots.free]

    def start(self, attempt: Attempt) -> asyncio.Task[None]:
        turn_id = attempt.turn.id

        def ended(task: asyncio.Task[None]) -> None:
            del self._attempts[turn_id]
            self._slots.give_up(turn_id)
            if not task.cancelled() and (error := task.exception()):
                log.error(f"a turn was cut off, and will resume: {error!r}", turn=turn_id)
                self._store_failed_at = time.time()

        self._slots.take(turn_id)
        task = asyncio.create_task(attempt.run())
        task.add_done_callback(ended)
        self._attempts[turn_id] = attempt, task
        return task
