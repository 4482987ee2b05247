"""The one turn engine: claims turns from the queue, runs them side by side, and takes back lost ones."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from harnessd.agent.runtime import Progress, Runtime, SandboxFactory, ToolFactory, ToolSource
from harnessd.agent.set_aside import Untold
from harnessd.agent.workspace import Workspace
from harnessd.conductor.engine.asking import Asking
from harnessd.conductor.engine.attempt import Attempt
from harnessd.conductor.engine.budget import daily_limit
from harnessd.conductor.engine.changes import Changes
from harnessd.conductor.engine.leases import Worker
from harnessd.conductor.engine.notices import tell_late
from harnessd.conductor.engine.origin import Audience, Origin
from harnessd.conductor.engine.participants import Actor
from harnessd.conductor.engine.prompts import Prompts
from harnessd.conductor.engine.queue import Queue
from harnessd.conductor.engine.running import StoredTurn
from harnessd.conductor.engine.sandboxes import Sandboxes
from harnessd.conductor.engine.slots import Slots
from harnessd.conductor.engine.tool_calls import GatedCalls
from harnessd.config import Config
from harnessd.errors import HarnessError, StoreUnavailable
from harnessd.service import log
from harnessd.store import Connection, Database, after_commit, audit, conversations, spending, turns
from harnessd.store.turns import Turn
from harnessd.waiting import wait_at_most

# The queue is also looked at on a timer, since nothing wakes the engine when a `harnessd once` dies,
# when a new day resets the daily limit, or when a full disk has room again.
_SWEEP_SECONDS = 30.0
_STORE_RETRY_SECONDS = 2.0
_REQUEST_GRACE_SECONDS = 3.0
# Turns that have crashed this often run one at a time, so that the one to blame takes no others with it.
_SUSPECT_CRASHES = 2


class Engine:
    def __init__(
        self,
        config: Config,
        db: Database,
        runtime: Runtime,
        sandbox: SandboxFactory,
        tools: ToolFactory,
        origins: Mapping[str, Origin],
        audience: Audience,
        sources: Sequence[ToolSource] = (),
        changes: Callable[[StoredTurn], Changes] = lambda _: Changes(),
    ) -> None:
        """While the runtime has a problem, turns stay queued."""
        self._config = config
        self._db = db
        self.runtime = runtime
        self._sandboxes = Sandboxes(sandbox)
        self._tools = tools
        self._sources = sources
        self._changes = changes
        self._audience = audience
        self.prompts = Prompts(db, audience)
        self.queue = Queue(origins, self.prompts, audience, self.wake)
        self._woken = asyncio.Event()
        self._stopping = asyncio.Event()
        self._slots = Slots(config.turn.max_concurrent, self.wake)
        self._worker = Worker(config.state_dir)
        self._attempts: dict[int, tuple[Attempt, asyncio.Task[None]]] = {}
        self._store_failed_at = 0.0

    def wake(self) -> None:
        self._woken.set()

    def running(self, turn_id: int) -> StoredTurn | None:
        """The turn, if this process is running it."""
        return self._attempts[turn_id][0].running if turn_id in self._attempts else None

    def progress(self, turn_id: int) -> Progress:
        return running.progress if (running := self.running(turn_id)) else Progress()

    def has_answered(self, turn_id: int) -> bool:
        """Whether the runtime is done with a turn that has yet to end."""
        return turn_id in self._attempts and self._attempts[turn_id][0].has_answered

    def held_because(self, connection: Connection, conversation_id: int | None = None) -> str:
        """Why queued turns are not running, or nothing."""
        if problem := self.runtime.problem or daily_limit(self._config.turn, spending.today(connection)):
            return str(problem)
        waiting = turns.postponed(connection, conversation_id)
        return f"turn {waiting.id} will be tried again: {waiting.detail}" if waiting else ""

    def is_session_wanted(self, session_id: str) -> bool:
        with self._db.read() as connection:
            known = conversations.by_session(connection, session_id)
            return known is not None or turns.has_unfinished_in_session(connection, session_id)

    async def run(self) -> None:
        """Keep the queue moving, until cancelled."""
        self._sandboxes.most_kept = self._config.turn.max_concurrent
        while True:
            self._woken.clear()
            try:
                seconds = await self._schedule()
            except StoreUnavailable as error:
                log.error(str(error))
                seconds = _STORE_RETRY_SECONDS
            await wait_at_most(self._woken, seconds)

    def claim(self, connection: Connection, turn_id: int) -> Attempt | None:
        """An attempt for the caller to run once it has committed. None if the turn is not ours to take."""
        turn = turns.claim(connection, turn_id, self._worker.id)
        return (
            Attempt(self._config, self._db, self.queue, self.runtime, self._equip, self._sandboxes, turn)
            if turn
            else None
        )

    async def _equip(self, record: Turn, workspace: Workspace) -> tuple[StoredTurn, GatedCalls]:
        origin = self.queue.origins[record.origin]
        turn = StoredTurn(self._db, self._audience, self._stopping, record, workspace, origin)
        turn.changes = self._changes(turn)
        turn.has_kept_sandbox = await self._sandboxes.give(turn)
        try:
            tools = (*self._tools(turn), *origin.tools(record, turn))
        except Exception:
            await turn.cleanup.aclose()  # or a kept sandbox's servers would run on
            raise
        asking = Asking(turn, self.prompts, self._slots)
        turn.tools = calls = GatedCalls(self._db, turn, asking, tools, self._sources)
        return turn, calls

    async def recover(self) -> None:
        """Put the turns that no live worker is running back in the queue."""
        with self._db.read() as connection:
            if not self._lost(connection):
                return
        async with self._db.write() as connection:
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
        if self.queue.origins[turn.origin].writes_reports and not self.runtime.problem:
            self.queue.release(connection, turn.id)
        else:
            self.queue.finish(connection, turn)
        if turn.id in self._attempts:
            after_commit(connection, self._attempts[turn.id][1].cancel)

    def end_session(self, connection: Connection, session_id: str) -> None:
        after_commit(connection, lambda: self.runtime.end_session(session_id))

    async def stop(self, command_seconds: float) -> None:
        """Leave every turn where it can resume. A running command gets time to end, as it is never repeated."""
        self._stopping.set()
        await asyncio.gather(
            *(self._wind_down(*each, command_seconds) for each in list(self._attempts.values()))
        )
        for turn_id in self._sandboxes.waiting:
            await self._sandboxes.end(turn_id)
        with suppress(StoreUnavailable):
            await self.recover()
        for source in self._sources:
            await source.close()

    async def _wind_down(self, attempt: Attempt, task: asyncio.Task[None], command_seconds: float) -> None:
        if not (attempt.running and attempt.running.record.state == "waiting"):
            runs_command = attempt.calls and attempt.calls.running
            await asyncio.wait([task], timeout=command_seconds if runs_command else _REQUEST_GRACE_SECONDS)
        task.cancel()
        await asyncio.wait([task])

    def _lost(self, connection: Connection) -> list[tuple[int, int]]:
        return [
            (turn_id, worker)
            for turn_id, worker in turns.leases(connection)
            if turn_id not in self._attempts and not self._worker.is_other_alive(worker)
        ]

    async def _schedule(self) -> float:
        """Start the turns that are ready, and give the seconds until the next look at the queue."""
        if (pause := self._store_failed_at + _STORE_RETRY_SECONDS - time.monotonic()) > 0:
            return min(pause, _STORE_RETRY_SECONDS)
        await self.recover()
        await self._end_unwanted_sandboxes()
        await tell_late(self._db, self._audience, Untold(self._config.scratch_dir), self._attempts)
        if self.runtime.problem or not self._slots.free:
            return _SWEEP_SECONDS
        with self._db.read() as connection:
            if not turns.count_unfinished(connection)["queued"]:
                return _SWEEP_SECONDS  # the search takes 4 ms to compile, which would delay each start
            now = time.time()  # one time for both, or a turn that fell due between them would be in neither
            chosen = self._choose(connection, now)
            due = turns.next_due(connection, now)
        if chosen:
            async with self._db.write() as connection:
                attempts = [self.claim(connection, turn.id) for turn in chosen[: self._slots.free]]
            for attempt in filter(None, attempts):
                self.start(attempt)
        return min(_SWEEP_SECONDS, due - time.time()) if due else _SWEEP_SECONDS

    async def _end_unwanted_sandboxes(self) -> None:
        """End the sandboxes that were kept for postponed turns which have since been stopped."""
        for turn_id in self._sandboxes.waiting:
            with self._db.read() as connection:
                turn = turns.find(connection, turn_id)
            if turn_id not in self._attempts and not (turn and turn.state == "queued" and not turn.outcome):
                await self._sandboxes.end(turn_id)

    def _choose(self, connection: Connection, now: float) -> list[Turn]:
        running = [
            attempt.running.record if attempt.running else attempt.turn
            for attempt, _ in self._attempts.values()
        ]
        ready = turns.ready(
            connection,
            self._slots.free + self._config.turn.max_concurrent,
            origins=list(self.queue.origins),
            # A stopped turn's command may take a moment to die.
            busy=[turn.conversation_id for turn in running],
            may_begin=not daily_limit(self._config.turn, spending.today(connection)),
            now=now,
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
                self._store_failed_at = time.monotonic()

        self._slots.take(turn_id)
        task = asyncio.create_task(attempt.run())
        task.add_done_callback(ended)
        self._attempts[turn_id] = attempt, task
        return task
