"""Decides what a chat shows: the attached conversation in full, and the others only as notices."""

from collections.abc import Sequence

from harnessd.conductor.chat import wording
from harnessd.conductor.chat.feed import Feed
from harnessd.conductor.origin import Audience, Progress
from harnessd.store import Connection, Database, audit, chats, conversations, prompts, turns
from harnessd.store.chats import Entry
from harnessd.store.conversations import Conversation
from harnessd.store.prompts import Prompt
from harnessd.store.turns import Turn


class Screen(Audience):
    can_answer = True

    def __init__(self, db: Database, operator_chats: Sequence[str]) -> None:
        """`operator_chats` are the keys of the chats that get the prompts of turns started by events."""
        self.feed = Feed()
        self._db = db
        self._operator_chats = operator_chats
        # Spares each piece of text a query: the chat where a turn has its live entry, or None if it is not shown.
        self._streaming_to: dict[int, int | None] = {}

    def progressed(self, turn: Turn, progress: Progress) -> None:
        if not turn.attended:
            return
        self.feed.progress[turn.id] = progress
        if turn.id in self._streaming_to:
            if chat_id := self._streaming_to[turn.id]:
                self.feed.notify(chat_id)
        elif progress.text.strip() or progress.activity:
            with self._db.write() as connection:
                conversation = attached(connection, turn.conversation_id)
                if conversation and not turns.get(connection, turn.id).outcome:
                    self._go_live(connection, conversation, turn)
            self._streaming_to[turn.id] = conversation.chat_id if conversation else None

    def wrote(self, connection: Connection, turn: Turn, text: str) -> None:
        self._streaming_to.pop(turn.id, None)
        if not (conversation := attached(connection, turn.conversation_id)):
            return
        if live := _live_entry(connection, turn):
            self.feed.change(connection, live, state="final", text=text.strip())
        else:
            self.feed.post(connection, conversation, "reply", turn_id=turn.id, text=text.strip())

    def asked(self, connection: Connection, turn: Turn, prompt: Prompt) -> None:
        conversation = conversations.get(connection, turn.conversation_id)
        if conversation.chat_id is None:
            for key in self._operator_chats:
                self.feed.add(connection, chats.ensure(connection, key).id, "prompt", **_shown(prompt, turn))
        elif attached(connection, conversation.id):
            self._take_down(connection, turn)
            self.feed.post(connection, conversation, "prompt", **_shown(prompt, turn))
        else:
            audit.record(connection, "prompt.held", prompt=prompt.id, **_named(conversation))
            self.ring(connection, conversation, "is waiting on you")

    def closed(self, connection: Connection, prompt: Prompt) -> None:
        for entry in chats.entries_of_prompt(connection, prompt.id):
            self.feed.change(connection, entry, buttons=[], text=f"{entry.text}\n{wording.closing(prompt)}")

    def postponed(self, connection: Connection, turn: Turn) -> None:
        self._forget(turn)
        self._take_down(connection, turn)
        if turn.postponements == 1 and (conversation := attached(connection, turn.conversation_id)):
            text = f"⏳ {turn.detail}\nYour message is kept and will be tried again; /stop gives up."
            self.feed.post(connection, conversation, "notice", text=text)

    def ended(self, connection: Connection, turn: Turn) -> None:
        """Leave the finished turn's answer on screen, once and whole."""
        self._forget(turn)
        conversation = conversations.get(connection, turn.conversation_id)
        self.feed.touch(connection, conversation.chat_id or 0)
        if not attached(connection, conversation.id):
            return
        written = [
            entry.text for entry in chats.replies_of_turn(connection, turn.id) if entry.state == "final"
        ]
        if turn.answer.strip() and written[-1:] != [turn.answer.strip()]:
            self.wrote(connection, turn, turn.answer)
        self._take_down(connection, turn)
        self._post_ending(connection, conversation, turn)

    def ring(self, connection: Connection, conversation: Conversation, news: str) -> None:
        """Say that a background conversation has something, without showing it."""
        buttons = [[wording.switch_button(conversation.slot)]]
        self.feed.post(
            connection, conversation, "notice", text=f"🔔 #{conversation.slot} {news}", buttons=buttons
        )

    def leave(self, connection: Connection, conversation: Conversation, *, returning: bool = False) -> None:
        """Take down what only the attached conversation may show."""
        for turn in turns.unfinished(connection, conversation.id)[:1]:
            self._take_down(connection, turn)
        waiting = prompts.pending(connection, conversation.id)
        for prompt in waiting:
            for entry in chats.entries_of_prompt(connection, prompt.id):
                self.feed.withdraw(connection, entry)
            audit.record(connection, "prompt.withdrawn", prompt=prompt.id, **_named(conversation))
        if waiting and not returning:
            self.ring(connection, conversation, "is waiting on you")

    def arrive(self, connection: Connection, conversation: Conversation, banner: str) -> None:
        """Show the banner, and then where the conversation stands."""
        last_shown = chats.latest_entries(connection, conversation.chat_id or 0, 1)
        current = next(iter(turns.unfinished(connection, conversation.id)), None)
        last = None if current else turns.last_in_conversation(connection, conversation.id)
        if last and last.created_at < conversation.created_at:
            last = None
        if not (current or last):
            banner += "\nNothing here yet: send a message."
        self.feed.post(connection, conversation, "notice", text=banner)
        waiting = prompts.pending(connection, conversation.id)
        if current and not waiting:
            self._streaming_to.pop(current.id, None)
            self._go_live(connection, conversation, current)
            audit.record(connection, "stream.resumed", turn=current.id, **_named(conversation))
        if last and not any(entry.turn_id == last.id and entry.kind == "reply" for entry in last_shown):
            if last.answer.strip():
                self.feed.post(connection, conversation, "reply", turn_id=last.id, text=last.answer.strip())
            self._post_ending(connection, conversation, last)
        for prompt in waiting:
            self._streaming_to.pop(prompt.turn_id, None)
            self.feed.post(
                connection, conversation, "prompt", **_shown(prompt, turns.get(connection, prompt.turn_id))
            )
            audit.record(connection, "prompt.released", prompt=prompt.id, **_named(conversation))

    def _go_live(self, connection: Connection, conversation: Conversation, turn: Turn) -> None:
        self.feed.touch(connection, conversation.chat_id or 0)
        if not _live_entry(connection, turn):
            self.feed.post(connection, conversation, "reply", turn_id=turn.id, state="live")

    def _take_down(self, connection: Connection, turn: Turn) -> None:
        self._streaming_to.pop(turn.id, None)
        if live := _live_entry(connection, turn):
            self.feed.withdraw(connection, live)

    def _post_ending(self, connection: Connection, conversation: Conversation, turn: Turn) -> None:
        for text in filter(None, (wording.ending(turn), turn.epilogue)):
            self.feed.post(connection, conversation, "notice", text=text)

    def _forget(self, turn: Turn) -> None:
        self._streaming_to.pop(turn.id, None)
        self.feed.progress.pop(turn.id, None)


def attached(connection: Connection, conversation_id: int) -> Conversation | None:
    """The conversation, if it is the one that its chat shows."""
    conversation = conversations.get(connection, conversation_id)
    if conversation.chat_id is None or conversation.key is None:
        return None
    return (
        conversation if chats.get(connection, conversation.chat_id).foreground == conversation.slot else None
    )


def _live_entry(connection: Connection, turn: Turn) -> Entry | None:
    return next(
        (entry for entry in chats.replies_of_turn(connection, turn.id) if entry.state == "live"), None
    )


def _shown(prompt: Prompt, turn: Turn) -> dict[str, object]:
    return {
        "prompt_id": prompt.id,
        "turn_id": turn.id,
        "text": wording.prompt_text(prompt, turn),
        "code": wording.prompt_code(prompt),
        "buttons": wording.prompt_buttons(prompt),
    }


def _named(conversation: Conversation) -> dict[str, object]:
    return {"conversation": conversation.id, "slot": conversation.slot}
