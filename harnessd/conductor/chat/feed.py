"""A chat's entries as they change, with the text of running turns laid over the live ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from harnessd.conductor.engine.context import clean
from harnessd.conductor.engine.origin import Progress
from harnessd.service.changes import Changes
from harnessd.store import Connection, after_commit, chats
from harnessd.store.chats import Button, Entry, Kind
from harnessd.store.conversations import Conversation


class Feed:
    def __init__(self) -> None:
        self.changes: defaultdict[int, Changes] = defaultdict(Changes)  # by chat id
        # Each is told the id of any chat that changed, and whether anything stored did.
        self.listeners: list[Callable[[int, bool], None]] = []
        self.progress: dict[int, Progress] = {}  # by turn id

    def view(self, entry: Entry) -> Entry:
        """The entry as it is to be shown now."""
        if entry.state != "live":
            return entry
        progress = self.progress.get(entry.turn_id or 0) or Progress()
        return replace(entry, text=clean(progress.text).strip(), activity=self.activity(entry))

    def activity(self, entry: Entry) -> str:
        """That of a live entry's view, at a cost that does not grow with its text."""
        progress = self.progress.get(entry.turn_id or 0) or Progress()
        return progress.activity or ("working" if not progress.text or progress.text.isspace() else "")

    def post(self, connection: Connection, conversation: Conversation, kind: Kind, **columns: Any) -> Entry:
        """Add an entry that belongs to one conversation of its chat."""
        assert conversation.chat_id is not None
        columns |= {"conversation_id": conversation.id, "slot": conversation.slot}
        return self.add(connection, conversation.chat_id, kind, **columns)

    def notice(
        self, connection: Connection, chat_id: int, text: str, buttons: Sequence[Sequence[Button]] = ()
    ) -> Entry:
        return self.add(connection, chat_id, "notice", text=text, buttons=buttons)

    def add(self, connection: Connection, chat_id: int, kind: Kind, **columns: Any) -> Entry:
        self.touch(connection, chat_id)
        return chats.add_entry(connection, chat_id, kind=kind, **columns)

    def change(self, connection: Connection, entry: Entry, **columns: Any) -> Entry:
        self.touch(connection, entry.chat_id)
        return chats.change_entry(connection, entry, **columns)

    def withdraw(self, connection: Connection, entry: Entry) -> None:
        self.change(connection, entry, state="withdrawn")

    def touch(self, connection: Connection, chat_id: int) -> None:
        after_commit(connection, lambda: self.notify(chat_id, stored=True))

    def notify(self, chat_id: int, *, stored: bool = False) -> None:
        if chat_id in self.changes:
            self.changes[chat_id].notify()
        for listener in self.listeners:
            listener(chat_id, stored)
