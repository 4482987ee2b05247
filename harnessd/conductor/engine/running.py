"""The turn as a runtime sees it. Each step is stored before it counts."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from typing import Unpack

from harnessd.agent.messages import Attachment, Message, StoredMessage
from harnessd.agent.runtime import Progress, ToolCalls
from harnessd.agent.sandbox import Shell
from harnessd.agent.workspace import Workspace
from harnessd.conductor.engine import budget, uploads
from harnessd.conductor.engine.origin import Audience, Origin
from harnessd.config import clean
from harnessd.config.tools import Mode
from harnessd.sandbox.lasting import Sandbox
from harnessd.store import Connection, Database, history, turns
from harnessd.store.turns import Turn


class StoredTurn:
    """Implements `RunningTurn` on the database."""

    tools: ToolCalls  # set once they are made, which takes this object

    def __init__(
        self,
        db: Database,
        audience: Audience,
        stopping: asyncio.Event,
        record: Turn,
        workspace: Workspace,
        origin: Origin,
    ) -> None:
        self._db = db
        self._audience = audience
        self._stopping = stopping
        self._origin = origin
        self.record = record
        self.id, self.session_id = record.id, record.session_id
        self.origin, self.model = record.origin, record.model
        self.workspace = workspace
        self.progress = Progress()
        self.cleanup = AsyncExitStack()
        self.sandbox: Shell = self.cleanup.push_async_exit(Sandbox(workspace))
        self.clock = budget.Clock(workspace.limits, record.seconds)
        with db.read() as connection:
            self.attachments: Sequence[Attachment] = history.attachments_of(connection, record.id)

    @property
    def mode(self) -> Mode:
        return self.record.mode

    @property
    def rounds(self) -> int:
        return self.record.rounds

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    @cached_property
    def opening(self) -> str:
        paths = uploads.place(self.workspace.directory, self.id, self.attachments)
        attached = (f"Attached file: {path}" for path in paths)
        return "\n\n".join(filter(None, (self.record.prompt, *attached, self.workspace.briefing)))

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Connection]:
        """A transaction, with `record` read anew. A turn that has been stopped can store nothing more."""
        async with self._db.write() as connection:
            self.record = turns.get(connection, self.id)
            if self.record.outcome:
                raise asyncio.CancelledError
            yield connection

    def change(self, connection: Connection, **changes: Unpack[turns.Changes]) -> None:
        changes["seconds"] = self.clock.seconds
        self.record = turns.change(connection, self.id, **changes)

    def checkpoint(self) -> None:
        if self.is_stopping:
            raise asyncio.CancelledError

    def before_request(self) -> None:
        self.checkpoint()
        self._check_limits()

    def start_over(self) -> None:
        self.show(activity=self.progress.activity)
        self._check_limits()

    def stream(self, delta: str) -> None:
        self.show(self.progress.text + delta)

    def show(self, text: str = "", activity: str = "") -> None:
        self.progress.text, self.progress.activity = text, activity
        self._audience.progressed(self.record, self.progress)

    def history(self) -> list[StoredMessage]:
        with self._db.read() as connection:
            return history.of_session(connection, self.session_id)

    async def remember(
        self, message: Message, *, covers: int | None = None, turn_id: int | None = None
    ) -> StoredMessage:
        async with self.write() as connection:
            return history.add_message(connection, self.session_id, turn_id or self.id, message, covers)

    async def commit_round(self, reply: Message, input_tokens: int, output_tokens: int) -> StoredMessage:
        async with self.write() as connection:
            stored = history.add_message(connection, self.session_id, self.id, reply)
            self.change(connection, rounds=self.rounds + 1, crashes=0, postponements=0, detail="")
            self._spend(connection, input_tokens, output_tokens)
            if reply.content.strip():
                self._audience.wrote(connection, self.record, clean(reply.content))
        self.progress.text = ""
        return stored

    async def closing_note(self, answer: str) -> str:
        if self.record.answer or not (note := await self._origin.closing_note(self.record, self.workspace)):
            return ""
        async with self.write() as connection:
            self.change(
                connection, answer=clean(answer) or "\n"
            )  # never empty, as it marks the note as given
        return note

    def whole_answer(self, last: str | None) -> str | None:
        """With what the model had answered before a closing note."""
        first = self.record.answer.strip()
        return f"{first}\n\n{last or ''}".strip() if first and first != (last or "").strip() else last

    async def say(self, text: str) -> None:
        if text.strip():
            async with self.write() as connection:
                self._audience.wrote(connection, self.record, clean(text))
            self.progress.text = ""

    async def spend(self, input_tokens: int, output_tokens: int) -> None:
        # Not `write`, since the tokens of a stopped turn are billed too.
        async with self._db.write() as connection:
            self._spend(connection, input_tokens, output_tokens)

    def _check_limits(self) -> None:
        with self._db.read() as connection:
            budget.check(self.workspace.limits, self.record, turns.spent_today(connection))

    def _spend(self, connection: Connection, input_tokens: int, output_tokens: int) -> None:
        turns.add_spend(connection, input_tokens + output_tokens)
        self.change(
            connection,
            input_tokens=self.record.input_tokens + input_tokens,
            output_tokens=self.record.output_tokens + output_tokens,
        )
