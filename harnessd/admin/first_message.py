"""Learns a person's Telegram id from what they write to the bot."""

import time
from collections.abc import Callable
from contextlib import aclosing

import msgspec

from harnessd.conductor.telegram.api import BotApi
from harnessd.config.chat import Telegram
from harnessd.errors import HarnessError

_POLL_SECONDS = 20
_WAIT_SECONDS = 600


class Sender(msgspec.Struct):
    id: int
    first_name: str = ""
    username: str = ""


class _Chat(msgspec.Struct):
    type: str


class _Written(msgspec.Struct):
    chat: _Chat
    sender: Sender | None = msgspec.field(default=None, name="from")
    text: str = ""


class _Update(msgspec.Struct):
    update_id: int
    message: _Written | None = None


async def first_sender(settings: Telegram, is_wanted: Callable[[Sender, str], bool]) -> int:
    """Anyone can write to a bot, so `is_wanted` must make sure of the person."""
    deadline, offset = time.monotonic() + _WAIT_SECONDS, 0
    async with aclosing(BotApi(settings)) as api:
        while time.monotonic() < deadline:
            for update in await api.call("getUpdates", list[_Update], offset=offset, timeout=_POLL_SECONDS):
                offset, written = update.update_id + 1, update.message
                sender = written.sender if written and written.chat.type == "private" else None
                if written and sender and is_wanted(sender, written.text):
                    # Confirmed as read, or the conductor would take the message for a request.
                    await api.call("getUpdates", list[_Update], offset=offset, limit=1)
                    return sender.id
    raise HarnessError("no message came in ten minutes", "Run it again, or give your id with --telegram-user")
