"""What a runtime is handed for one attempt at a turn. Each step is stored before it counts."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harnessd.agent.messages import Message
from harnessd.conductor.engine import budget, uploads
from harnessd.conductor.engine.origin import Audience, Progress
from harnessd.conductor.engine.prompts import Prompts
from harnessd.conductor.engine.slots import Slots
from harnessd.config import Config, redact
from harnessd.store import Connection, Database, history, prompts, turns
from harnessd.store.history import Attachment, StoredMessage
from harnessd.store.prompts import Prompt
from harnessd.store.turns import Turn
from harnessd.text import well_formed


@dataclass
class Surroundings:
    """What all the turns of one process share."""

    config: Config
    db: Database
    audience: Audience
    prompts: Prompts
    slots: Slots
    stopping: bool = False


class TurnContext:
    def __init__(self, around: Surroundings, turn: Turn, directory: Path) -> None:
        self.around = around
        self.turn = turn
        self.directory = directory
        self.progress = Progress()
        self.clock = budget.Clock(around.config.turn, turn.seconds)
        with around.db.read() as connection:
            self.attachments: list[Attachment] = history.attachments_of(connection, turn.id)

    @cached_property
    def opening(self) -> str:
        """The person's message, naming any files that came with it. Reading this puts them in place."""
        paths = uploads.place(self.directory, self.turn.id, self.attachments)
        return "\n\n".join(filter(None, (self.turn.prompt, *(f"Attached file: {path}" for path in paths))))

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, with `turn` read anew. A turn that has been stopped can store nothing more."""
        with self.around.db.write_blocking() as connection:
            self.turn = turns.get(connection, self.turn.id)
            if self.turn.outcome:
                raise asyncio.CancelledError
            yield connection

    def change(self, connection: Connection, **columns: Any) -> None:
        self.turn = turns.change(connection, self.turn.id, seconds=self.clock.seconds, **columns)

    async def checkpoint(self) -> None:
        """Where a stopping conductor leaves the turn, with nothing half done."""
        if self.around.stopping:
            raise asyncio.CancelledError

    async def before_request(self) -> None:
        """Call before each model request. Raises LimitReached."""
        await self.checkpoint()
        self._check_limits()

    def start_over(self) -> None:
        """Call before a failed request is repeated. Raises LimitReached."""
        self.show(activity=self.progress.activity)
        self._check_limits()

    def stream(self, delta: str) -> None:
        self.show(self.progress.text + delta)

    def show(self, text: str = "", activity: str = "") -> None:
        """Replace what the turn shows of its work in hand."""
        self.progress.text, self.progress.activity = text, activity
        self.around.audience.progressed(self.turn, self.progress)

    def history(self) -> list[StoredMessage]:
        with self.around.db.read() as connection:
            return history.of_session(connection, self.turn.session_id)

    def remember(
        self, message: Message, *, covers: int | None = None, turn_id: int | None = None
    ) -> StoredMessage:
        """Add to the history, by default as this turn's. A summary names the last message that it `covers`."""
        with self.write() as connection:
            return history.add_message(
                connection, self.turn.session_id, turn_id or self.turn.id, message, covers
            )

    def commit_round(self, reply: Message, input_tokens: int, output_tokens: int) -> StoredMessage:
        """Store the model's reply and what it cost. Its text becomes a message in the chat."""
        with self.write() as connection:
            stored = history.add_message(connection, self.turn.session_id, self.turn.id, reply)
            self.change(connection, rounds=self.turn.rounds + 1, crashes=0, postponements=0, detail="")
            self._spend(connection, input_tokens, output_tokens)
            if reply.content.strip():
                self.around.audience.wrote(connection, self.turn, clean(reply.content))
        self.progress.text = ""
        return stored

    def spend(self, input_tokens: int, output_tokens: int) -> None:
        """Count tokens that made no round, such as a summary's or a broken stream's, even in a stopped turn."""
        with self.around.db.write_blocking() as connection:
            self._spend(connection, input_tokens, output_tokens)

    async def prompt(self, key: str, **columns: Any) -> Prompt:
        """Ask a person, unless this was asked before a restart, and wait until the prompt is closed."""
        with self.write() as connection:
            prompt = prompts.by_key(connection, self.turn.id, key)
            prompt = prompt or self.around.prompts.open(connection, self.turn, key, **columns)
            if prompt.state != "pending":
                return prompt
            self.change(connection, state="waiting")
        self.around.slots.give_up(self.turn.id)
        with self.clock.paused():
            prompt = await self.around.prompts.wait(prompt)
            await self.around.slots.take_back(self.turn.id)
        with self.write() as connection:
            if not prompts.pending(connection, self.turn.conversation_id):
                self.change(connection, state="running")
        return prompt

    def _check_limits(self) -> None:
        with self.around.db.read() as connection:
            budget.check(self.around.config.turn, self.turn, turns.spent_today(connection))

    def _spend(self, connection: Connection, input_tokens: int, output_tokens: int) -> None:
        turns.add_spend(connection, input_tokens + output_tokens)
        self.change(
            connection,
            input_tokens=self.turn.input_tokens + input_tokens,
            output_tokens=self.turn.output_tokens + output_tokens,
        )


def clean(text: str) -> str:
    """Text from a model or a tool, fit to be stored and shown."""
    return redact(well_formed(text))
