"""What the agent was asked to remember in a chat."""

from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, func, select

from harnessd.store import rows
from harnessd.store.schema.conductor import chats, notes

# The topics of a chat have the same readers, and so share its notes.
_OWNER = select(func.coalesce(chats.c.parent_id, chats.c.id)).where(chats.c.id == bindparam("chat"))
_OF_CHAT = (
    select(notes.c.id, notes.c.text).where(notes.c.chat_id == _OWNER.scalar_subquery()).order_by(notes.c.id)
)


class Note(Struct, frozen=True):
    id: int
    text: str


def of_chat(connection: Connection, chat_id: int) -> list[Note]:
    return rows.many(connection, Note, _OF_CHAT, chat=chat_id)


def for_model(connection: Connection, chat_id: int) -> tuple[str, ...]:
    return tuple(f"{note.text} (note {note.id})" for note in of_chat(connection, chat_id))


def add(connection: Connection, chat_id: int, text: str) -> Note:
    values = {"chat_id": connection.scalar(_OWNER, {"chat": chat_id}), "text": text}
    return Note(connection.execute(notes.insert(), values).lastrowid, text)


def remove(connection: Connection, note: Note) -> None:
    connection.execute(delete(notes).where(notes.c.id == note.id))
