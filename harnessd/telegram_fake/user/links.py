"""A user follows a link that leads to a bot."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.state.records import Bot, Post
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.groups import block, set_member
from harnessd.telegram_fake.user.seat import Seat, Who
from harnessd.telegram_fake.user.writing import send

_LINK = re.compile(
    r"(?:https?://)?(?:www\.)?(?:t\.me|telegram\.(?:me|dog))/(?P<name>\w+)(?:/(?P<app>\w+))?/?(?:\?(?P<query>[^#]*))?(?:#.*)?"
    r"|tg://resolve/?\?(?P<arguments>[^#]*)",
    re.ASCII | re.IGNORECASE,
)
_START_PARAMETER = re.compile(r"[A-Za-z0-9_-]{0,64}")


class BotLink(NamedTuple):
    bot: Bot
    arguments: dict[str, str]


def read_link(seat: Seat, url: str) -> BotLink:
    found = _LINK.fullmatch(url.strip())
    if not found:
        raise Impossible(f"{url!r} leads out of Telegram, and the bot hears nothing of it")
    arguments = dict(parse_qsl(found["query"] or found["arguments"] or "", keep_blank_values=True))
    name = found["name"] or arguments.get("domain", "")
    if found["app"]:
        arguments["appname"] = found["app"]
    for bot in (seat.bot, *seat.world.storage.every(Bot)):
        if bot.user.username.lower() == name.lower():
            return BotLink(bot, arguments)
    raise Impossible(f"no bot is called @{name}", f"Name yours with: harnessctl bot --username {name}")


@action()
def open_link(seat: Seat, url: str) -> Post:
    """The user follows a `?start=` link to a bot, or a `?startgroup=` link, which adds it to the chat named.

    url: a t.me or tg://resolve link
    """
    bot, arguments = read_link(seat, url)
    key = next((key for key in ("start", "startgroup") if key in arguments), None)
    if key is None:
        is_app = "startapp" in arguments or "appname" in arguments
        raise Impossible(
            f"{url!r} has no start parameter", "Open it with: harnessctl open-app --link" if is_app else ""
        )
    if not _START_PARAMETER.fullmatch(parameter := arguments[key]):
        raise Impossible(
            f"Telegram's apps ignore the start parameter {parameter!r}",
            "Use up to 64 of A-Z, a-z, 0-9, _ and -",
        )
    seat.turn_to(bot.key)
    if key == "startgroup":
        if not (bot.key in seat.chat.members and seat.chat.members[bot.key].is_present):
            set_member(seat, "member")
        return send(seat, f"/start@{bot.user.username} {parameter}")
    seat.chat = Seat.take(seat.world, Who.of(None, seat.user.id, bot.key or None)).chat
    block(seat, blocked=False)  # the app shows a Restart button, which unblocks the bot
    return send(seat, f"/start {parameter}")
