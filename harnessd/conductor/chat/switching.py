"""What a chat shows when the person leaves one conversation and arrives in another."""

from collections.abc import Sequence

from harnessd.conductor.chat import wording
from harnessd.conductor.chat.display import Display, prompt_fields, record
from harnessd.store import Connection, chats, prompts, turns
from harnessd.store.chats import Entry
from harnessd.store.conversations import Conversation
from harnessd.store.turns import Turn
from harnessd.text import trimmed


class Switching:
    def __init__(self, display: Display) -> None:
        self._display = display
        self._feed = display.feed

    def leave(self, connection: Connection, conversation: Conversation, *, returning: bool = False) -> None:
        """Take down what only the attached conversation may show."""
        for turn in turns.unfinished(connection, conversation.id)[:1]:
            self._display.withdraw_live(connection, turn)
        waiting = prompts.pending(connection, conversation.id)
        for prompt in waiting:
            for entry in chats.entries_of_prompt(connection, prompt.id):
                self._feed.withdraw(connection, entry)
            record(connection, "prompt.withdrawn", conversation, prompt=prompt.id)
        if waiting and not returning:
            self._display.notify(connection, conversation, "is waiting on you")

    def arrive(self, connection: Connection, conversation: Conversation, banner: str) -> None:
        """Show the banner, what was written meanwhile, and where the conversation stands."""
        last_shown = chats.latest_entries(connection, conversation.chat_id or 0, 1)
        current = next(iter(turns.unfinished(connection, conversation.id)), None)
        last = None if current else turns.last_in_conversation(connection, conversation.id)
        if last and last.created_at < conversation.created_at:
            last = None
        if not (current or last):
            banner += "\nNothing here yet: send a message."
        self._feed.post(connection, conversation, "notice", text=banner, log_only=True)
        missed = self._release_held(connection, conversation)
        if last and not any(
            each.turn_id == last.id and each.kind == "reply" for each in last_shown + missed if each.text
        ):
            self._replay(connection, conversation, last, missed)
        waiting = prompts.pending(connection, conversation.id)
        if current and all(prompt.turn_id != current.id for prompt in waiting):
            self._resume(connection, conversation, current, missed)
        for prompt in waiting:
            self._display.moved(prompt.turn_id)
            turn = turns.get(connection, prompt.turn_id)
            self._feed.post(connection, conversation, "prompt", **prompt_fields(prompt, turn))
            record(connection, "prompt.released", conversation, prompt=prompt.id)

    def _release_held(self, connection: Connection, conversation: Conversation) -> list[Entry]:
        held = chats.held_entries(connection, conversation.chat_id or 0, conversation.id)
        chats.drop_held_entries(connection, conversation.chat_id or 0, conversation.id)
        for entry in held:
            self._feed.post(connection, conversation, entry.kind, **chats.fields_of(entry))
        return held

    def _replay(
        self, connection: Connection, conversation: Conversation, turn: Turn, missed: Sequence[Entry]
    ) -> None:
        """Repeat the last reply, for a log in which other conversations have pushed it out of view."""
        text, turn_id = trimmed(turn.answer), turn.id
        chat_id, since = conversation.chat_id or 0, conversation.created_at
        # If it ended before it wrote anything, the last reply is an earlier turn's.
        if not (text or missed) and (
            earlier := chats.last_reply(connection, chat_id, conversation.id, since)
        ):
            text, turn_id = earlier.text, earlier.turn_id or 0
        if text:
            self._feed.post(connection, conversation, "reply", text=text, turn_id=turn_id, log_only=True)
        for text in (wording.ending(turn), turn.epilogue):
            if text and not any(entry.text.startswith(text) for entry in missed):
                self._feed.post(connection, conversation, "notice", text=text, log_only=True)

    def _resume(
        self, connection: Connection, conversation: Conversation, turn: Turn, missed: Sequence[Entry]
    ) -> None:
        self._display.moved(turn.id)
        if turn.state != "queued" or not turn.postponements:
            self._display.show_live(connection, conversation, turn)
            record(connection, "stream.resumed", conversation, turn=turn.id)
        elif wording.postponement(turn) not in (entry.text for entry in missed):
            self._display.tell(connection, conversation.id, text=wording.postponement(turn), log_only=True)
