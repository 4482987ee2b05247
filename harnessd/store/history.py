"""What was said and done in turns: messages, uses of tools, and files that people sent."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from sqlalchemy import Connection, insert, select, update

from harnessd.runtimes.messages import Message
from harnessd.store import rows
from harnessd.store.schema.conductor import attachments, messages, tool_uses

_DECODER = msgspec.json.Decoder(Message)


@dataclass(frozen=True, slots=True)
class StoredMessage:
    id: int  # of a summary: the last message that it stands for
    turn_id: int
    message: Message


@dataclass(frozen=True, slots=True)
class ToolUse:
    id: int
    turn_id: int
    key: str
    tool: str
    text: str
    state: Literal["started", "done", "failed", "denied", "interrupted"]
    reason: str
    result: str


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    mime_type: str
    data: bytes


def add_message(
    connection: Connection, session_id: str, turn_id: int, message: Message, covers: int | None = None
) -> StoredMessage:
    values = {
        "session_id": session_id,
        "turn_id": turn_id,
        "covers": covers,
        "body": msgspec.json.encode(message),
    }
    message_id = connection.execute(insert(messages), values).lastrowid
    return StoredMessage(covers or message_id, turn_id, message)


def of_session(connection: Connection, session_id: str) -> list[StoredMessage]:
    """The latest summary, if there is one, and all that follows what it stands for."""
    in_session = select(messages).where(messages.c.session_id == session_id)
    summaries = in_session.where(messages.c.covers.is_not(None))
    summary = connection.execute(
        summaries.order_by(messages.c.covers.desc(), messages.c.id.desc()).limit(1)
    ).first()
    rest = in_session.where(messages.c.covers.is_(None), messages.c.id > (summary.covers if summary else 0))
    found = [*([summary] if summary else []), *connection.execute(rest.order_by(messages.c.id))]
    return [StoredMessage(row.covers or row.id, row.turn_id, _DECODER.decode(row.body)) for row in found]


def last_text(connection: Connection, turn_id: int) -> str:
    """The last thing that the model wrote in a turn."""
    query = select(messages.c.body).where(messages.c.turn_id == turn_id).order_by(messages.c.id.desc())
    written = map(_DECODER.decode, connection.scalars(query).all())
    return next((said.content for said in written if said.role == "assistant" and said.content.strip()), "")


def tool_use(connection: Connection, turn_id: int, key: str) -> ToolUse | None:
    query = select(tool_uses).where(tool_uses.c.turn_id == turn_id, tool_uses.c.key == key)
    return rows.first(connection, ToolUse, query)


def tool_uses_of(connection: Connection, turn_id: int) -> list[ToolUse]:
    query = select(tool_uses).where(tool_uses.c.turn_id == turn_id).order_by(tool_uses.c.id)
    return rows.many(connection, ToolUse, query)


def add_tool_use(connection: Connection, **columns: Any) -> None:
    connection.execute(insert(tool_uses), columns)


def end_tool_uses(connection: Connection, turn_id: int, key: str | None, state: str, result: str) -> None:
    """Give a result to the started use with this key, or to all of the turn's."""
    query = update(tool_uses).where(tool_uses.c.turn_id == turn_id, tool_uses.c.state == "started")
    if key is not None:
        query = query.where(tool_uses.c.key == key)
    connection.execute(query, {"state": state, "result": result})


def attach(connection: Connection, turn_id: int, file: Attachment) -> None:
    values = {"turn_id": turn_id, "name": file.name, "mime_type": file.mime_type, "data": file.data}
    connection.execute(insert(attachments), values)


def attachments_of(connection: Connection, turn_id: int) -> list[Attachment]:
    query = select(attachments.c.name, attachments.c.mime_type, attachments.c.data)
    return rows.many(
        connection, Attachment, query.where(attachments.c.turn_id == turn_id).order_by(attachments.c.id)
    )
