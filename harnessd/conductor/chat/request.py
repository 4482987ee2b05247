"""One thing that a person does in a chat."""

from collections.abc import Sequence
from dataclasses import dataclass

from harnessd.agent.messages import Attachment
from harnessd.conductor.chat.feed import Feed
from harnessd.conductor.engine.participants import Actor
from harnessd.store import Connection
from harnessd.store.chats import Button
from harnessd.store.conversations import Conversation


@dataclass(frozen=True)
class Request:
    feed: Feed
    connection: Connection  # the transaction that holds all its effects
    actor: Actor
    chat_id: int
    conversation: Conversation  # the attached one, unless the message names another
    attachments: Sequence[Attachment] = ()
    quoted: str = ""  # the earlier message that this one replies to

    def notice(self, text: str, buttons: Sequence[Sequence[Button]] = (), code: str = "") -> None:
        self.feed.post(self.connection, self.conversation, "notice", text=text, buttons=buttons, code=code)
