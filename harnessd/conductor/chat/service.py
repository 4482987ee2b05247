"""The two things that a front end does with a chat: pass on what a person says, and what they press."""

from collections.abc import Sequence
from dataclasses import replace

from harnessd.agent.messages import Attachment
from harnessd.conductor.chat import wording
from harnessd.conductor.chat.commands import COMMAND, Commands
from harnessd.conductor.chat.conversations import Conversations
from harnessd.conductor.chat.display import Display
from harnessd.conductor.chat.messages import MessageOrigin
from harnessd.conductor.chat.request import Request
from harnessd.conductor.chat.tasks import TaskOrigin
from harnessd.conductor.engine.engine import Engine
from harnessd.conductor.engine.participants import Actor
from harnessd.config import Config
from harnessd.errors import HarnessError, StoreUnavailable
from harnessd.store import Connection, Database, audit, chats, conversations, prompts, turns
from harnessd.store.chats import Chat, Entry
from harnessd.store.conversations import Conversation
from harnessd.text import well_formed

MAX_MESSAGE_CHARACTERS = 200_000
MAX_ATTACHED_BYTES = 20 * 1024 * 1024
STALE_BUTTON = "that button no longer applies"


def own_chat(participant: str) -> str:
    """The key of the chat that a participant has by default, in every front end."""
    return f"own:{participant}"


class Chats:
    def __init__(self, config: Config, db: Database, engine: Engine, display: Display) -> None:
        self._db = db
        self._engine = engine
        self.feed = display.feed
        self.conversations = Conversations(config.turn, engine, display)
        self._messages = MessageOrigin(config, db, engine, display)
        tasks = TaskOrigin(config, db, engine, display)
        self.commands = Commands(config, engine, self.conversations, self._messages, tasks)
        self.origins = {"chat": self._messages, "task": tasks}
        self.on_prompt_closed = self._messages.act_on_plan

    def join(self, connection: Connection, key: str, participant: str) -> Chat:
        """The chat with this key, made if need be. The caller has decided that the participant may use it."""
        chat = chats.ensure(connection, key)
        if not chats.is_member(connection, chat.id, participant):
            chats.add_member(connection, chat.id, participant)
            self.conversations.ensure(connection, chat.id, 1)
        return chat

    def attached(self, connection: Connection, chat_id: int) -> Conversation:
        return self.conversations.ensure(connection, chat_id, chats.get(connection, chat_id).foreground)

    def is_working(self, chat_id: int) -> bool:
        """Whether the attached conversation has a turn at work, rather than none or one that waits."""
        with self._db.read() as connection:
            conversation = self.conversations.find(
                connection, chat_id, chats.get(connection, chat_id).foreground
            )
            unfinished = turns.unfinished(connection, conversation.id) if conversation else []
            if unfinished and unfinished[0].state == "queued":
                return not self._engine.held_because(connection, unfinished[0].conversation_id)
        return any(turn.state == "running" for turn in unfinished)

    def say(
        self,
        connection: Connection,
        chat: Chat,
        actor: Actor,
        text: str,
        attachments: Sequence[Attachment] = (),
        reply_to: int | None = None,
        conversation_id: int | None = None,
        quoted: str = "",
    ) -> int | None:
        """Give the id of the turn that will read it, if any. What is refused is refused by a notice in the chat.

        `reply_to` is an entry's id: a reply to a question answers it, also that of a turn started by an event.
        `conversation_id` is for a message that waited for a download: the one attached when it was sent.
        `quoted` is the text that it replies to.
        """
        request = replace(
            self.request(connection, chat, actor), attachments=attachments, quoted=well_formed(quoted)
        )
        text = well_formed(text).strip()
        try:
            _check_size(text, attachments)
            if conversation_id and conversation_id != request.conversation.id:
                request = replace(request, conversation=conversations.get(connection, conversation_id))
            if request.conversation.key is None:
                raise HarnessError(f"#{request.conversation.slot} ended before your message reached it")
            shown = "\n".join(filter(None, (text, *(f"📎 {well_formed(file.name)}" for file in attachments))))
            self.feed.post(
                connection, request.conversation, "user", text=shown, participant=actor.participant
            )
            audit.record(connection, "chat.message", conversation=request.conversation.id, **actor.fields)
            if command := COMMAND.fullmatch(text):
                return self.commands.run(request, command[1].lower(), command[2] or "")
            replied = self._entry(request, reply_to)
            question = prompts.find(connection, replied.prompt_id) if replied and replied.prompt_id else None
            if question and question.kind == "question" and question.state == "pending" and not attachments:
                return self._engine.prompts.answer(connection, question.id, actor, text).turn_id
            return self._messages.send(request, text)
        except StoreUnavailable:
            raise
        except HarnessError as error:
            request.notice(sentence(error))
            return None

    def press(
        self, connection: Connection, chat: Chat, actor: Actor, data: str, entry_id: int | None = None
    ) -> str:
        """Act on a button, and give a word for whoever pressed it. Raises HarnessError if it does nothing."""
        request = self.request(connection, chat, actor)
        entry = self._entry(request, entry_id)
        audit.record(
            connection, "chat.button", conversation=request.conversation.id, data=data[:64], **actor.fields
        )
        match data.split(":"):
            case ["ask", number, choice] if number.isascii() and number.isdigit() and len(number) < 18:
                return self._answer(request, int(number), choice, entry)
            case ["sess", "new"]:
                self.conversations.open_next(request)
            case ["sess", "list"]:
                self._remove_buttons(request, entry)
                self.conversations.show(request)
            case ["sess", "sw", slot]:
                self.conversations.switch(request, self.conversations.at(request, slot))
            case ["sess", "k", slot]:
                self.conversations.ask_to_end(request, self.conversations.at(request, slot))
            case ["sess", "kk", slot]:
                target = self.conversations.at(request, slot)
                # The slot may hold another conversation by now.
                if entry and not (entry.buttons and entry.conversation_id == target.id):
                    raise HarnessError(STALE_BUTTON)
                self._remove_buttons(request, entry)
                self.conversations.end(request, target)
            case ["dir", mark] if entry is None or entry.conversation_id == request.conversation.id:
                self.commands.choose_directory(request, mark)
            case _:
                raise HarnessError(STALE_BUTTON)
        return ""

    def _answer(self, request: Request, prompt_id: int, choice: str, entry: Entry | None) -> str:
        connection, asker = request.connection, self._engine.prompts
        prompt = prompts.find(connection, prompt_id)
        shown = [entry] if entry else chats.entries_of_prompt(connection, prompt_id)
        if not prompt or not any(
            each.prompt_id == prompt_id and each.chat_id == request.chat_id for each in shown
        ):
            raise HarnessError(STALE_BUTTON)
        if choice in ("yes", "always", "no"):
            prompt = asker.decide(
                connection, prompt_id, request.actor, approve=choice != "no", always=choice == "always"
            )
        elif options := [option for index, option in enumerate(prompt.options) if str(index) == choice]:
            prompt = asker.answer(connection, prompt_id, request.actor, options[0])
        else:
            raise HarnessError(STALE_BUTTON)
        return wording.closing(prompt, request.actor.participant)

    def _remove_buttons(self, request: Request, entry: Entry | None) -> None:
        if entry and entry.kind == "notice" and entry.conversation_id:
            self.feed.change(request.connection, entry, buttons=[])

    def request(self, connection: Connection, chat: Chat, actor: Actor) -> Request:
        return Request(self.feed, connection, actor, chat.id, self.attached(connection, chat.id))

    def _entry(self, request: Request, entry_id: int | None) -> Entry | None:
        if entry_id is None:
            return None
        entry = chats.find_entry(request.connection, entry_id)
        if entry is None or entry.chat_id != request.chat_id:
            raise HarnessError("this chat has no such message")
        return entry


def _check_size(text: str, attachments: Sequence[Attachment]) -> None:
    if not text and not attachments:
        raise HarnessError("the message is empty")
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise HarnessError(f"the message is over {MAX_MESSAGE_CHARACTERS:,} characters", "Send it as a file")
    if any(len(file.data) > MAX_ATTACHED_BYTES for file in attachments):
        raise HarnessError(f"a file is over {MAX_ATTACHED_BYTES >> 20} MiB")


def sentence(error: HarnessError) -> str:
    text = str(error)
    return f"{text[0].upper()}{text[1:]}."
