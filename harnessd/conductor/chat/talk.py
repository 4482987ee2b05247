"""Messages to the agent: each becomes a turn or an answer, and a plan waits for approval."""

from collections.abc import Sequence
from pathlib import Path

from harnessd.conductor.chat.request import Request
from harnessd.conductor.chat.screen import Screen, attached
from harnessd.conductor.chat.wording import quotation
from harnessd.conductor.engine.engine import Engine
from harnessd.conductor.engine.origin import Origin, working_directory
from harnessd.conductor.engine.participants import Actor
from harnessd.conductor.engine.routing import missing_model
from harnessd.config.tools import Mode
from harnessd.errors import HarnessError
from harnessd.store import Connection, conversations, prompts, tasks, turns
from harnessd.store.conversations import Conversation
from harnessd.store.history import Attachment
from harnessd.store.prompts import Prompt
from harnessd.store.turns import Turn
from harnessd.text import one_line

MOST_WAITING = 100
_LONGEST_QUOTATION = 1000
_LONGEST_RECALLED = 4000
PLAN_APPROVED = "The plan is approved. Carry it out."


class ChatOrigin(Origin):
    """Turns that a person in a chat waits for."""

    writes_reports = False

    def __init__(self, engine: Engine, screen: Screen) -> None:
        super().__init__(engine.config)
        self.engine = engine
        self.screen = screen

    async def prepare(self, turn: Turn) -> Path:
        with self.engine.db.read() as connection:
            conversation = conversations.get(connection, turn.conversation_id)
        return working_directory(self.config, conversation.id, conversation.directory)

    def ring_if_away(self, connection: Connection, turn: Turn) -> None:
        """Once, when the conversation has finished all that it was given."""
        if turn.state == "cancelled" or attached(connection, turn.conversation_id):
            return
        if not turns.unfinished(connection, turn.conversation_id):
            self.screen.ring(connection, conversations.get(connection, turn.conversation_id), "replied")


class Talk(ChatOrigin):
    def __init__(self, engine: Engine, screen: Screen) -> None:
        super().__init__(engine, screen)
        engine.origins["chat"] = self
        engine.prompts.on_close.append(self._act_on_plan)

    def send(self, request: Request, text: str) -> int:
        """Give the id of the turn that will read the text."""
        connection, conversation = request.connection, request.conversation
        for prompt in prompts.pending(connection, conversation.id):
            if prompt.kind == "question" and not request.attachments:
                return self.engine.prompts.answer(connection, prompt.id, request.actor, text).turn_id
        self.make_room(request, text)
        replied = quotation("In reply to", _cut(request.quoted, _LONGEST_QUOTATION)) if request.quoted else ""
        words = "\n\n".join(filter(None, (text, replied, _task_just_ended(connection, conversation))))
        return self._queue(connection, conversation, request.actor, words, request.attachments).id

    def make_room(self, request: Request, text: str) -> None:
        """Before new work is queued: it revises a proposed plan, and is acknowledged if it has to wait."""
        connection, conversation = request.connection, request.conversation
        ahead = len(turns.unfinished(connection, conversation.id))
        if ahead >= MOST_WAITING:
            raise HarnessError(f"{ahead} messages are waiting already, so this one was not taken")
        waiting = prompts.pending(connection, conversation.id)
        for prompt in waiting:
            if prompt.kind == "plan":
                self.engine.prompts.close(connection, prompt, "answered", request.actor, text)
        if problem := missing_model(self.config):
            self.screen.tell(connection, conversation.id, f"⏳ Queued, but no turn can run: {problem}.")
        elif ahead:
            which = ", which is waiting on you" if any(each.kind != "plan" for each in waiting) else ""
            self.screen.tell(
                connection, conversation.id, f"⏳ Queued: this follows the turn in progress{which}."
            )

    def set_mode(self, connection: Connection, conversation: Conversation, mode: Mode) -> Conversation:
        working_mode = conversation.working_mode if mode == "plan" else mode
        self.screen.feed.touch(connection, conversation.chat_id or 0)
        return conversations.change(connection, conversation.id, mode=mode, working_mode=working_mode)

    def finished(self, connection: Connection, turn: Turn) -> None:
        self.screen.ended(connection, turn)
        proposed = turn.mode == "plan" and turn.state == "done" and turn.answer.strip()
        # A message that is waiting already revises the plan. A task's next phase does not.
        if proposed and all(
            each.origin != "chat" for each in turns.unfinished(connection, turn.conversation_id)
        ):
            self.engine.prompts.open(connection, turn, "plan", kind="plan", text=turn.answer)
        else:
            self.ring_if_away(connection, turn)

    def _act_on_plan(self, connection: Connection, prompt: Prompt, actor: Actor) -> None:
        if prompt.kind == "plan" and prompt.state == "approved":
            conversation = conversations.get(connection, prompt.conversation_id)
            conversation = self.set_mode(connection, conversation, conversation.working_mode)
            self._queue(connection, conversation, actor, PLAN_APPROVED)

    def _queue(
        self,
        connection: Connection,
        conversation: Conversation,
        actor: Actor,
        text: str,
        attachments: Sequence[Attachment] = (),
    ) -> Turn:
        return self.engine.queue.add(
            connection,
            conversation,
            origin="chat",
            prompt=text,
            participant=actor.participant,
            attachments=attachments,
            attended=True,
            title=one_line(text.partition("\n")[0], 80),
        )


def _task_just_ended(connection: Connection, conversation: Conversation) -> str:
    """A task's phases are not in the conversation's history, yet the next message is likely to be about it."""
    task = tasks.last_in_conversation(connection, conversation.id)
    if not (task and task.kind == "task" and task.state in ("completed", "escalated")):
        return ""
    turn = turns.last_in_conversation(connection, conversation.id)
    if not (turn and turn.origin == "task" and turn.created_at >= conversation.created_at):
        return ""
    parts = {
        f"Just before this message, a task ended as {task.state}": task.text,
        "What was reported": task.summary,
        f"What its {task.phase} phase said last": turn.detail or turn.answer,
    }
    return "\n\n".join(quotation(heading, _cut(text, _LONGEST_RECALLED)) for heading, text in parts.items())


def _cut(text: str, length: int) -> str:
    return f"{text[:length]}…" if len(text) > length else text
