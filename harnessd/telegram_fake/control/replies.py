"""The replies of the control calls that look."""

from typing import Any, TypedDict


class InfoReply(TypedDict):
    url: str
    control_url: str | None
    throttle: bool
    bot: int | None
    bots: list[Any]


class StateReply(TypedDict):
    calls: int
    api_errors: int
    seq: int
    bot: int | None
    chat: Any
    messages: list[Any]
    has_older: bool
    keyboard: Any
    force_reply: bool
    action: str | None
    actions: list[Any]
    draft: Any
    drafts: list[Any]
    commands: list[Any]
    blocked: bool
    pending_updates: int
    answers: list[Any]


class MessageReply(TypedDict):
    message: Any
    raw: Any


class CallsReply(TypedDict):
    calls: list[Any]
    more: bool
    seq: int
    resets: int  # once it has risen, the calls of earlier pages are gone
    bot: int | None


class FileReply(TypedDict):
    name: str
    mime_type: str
    data: str
