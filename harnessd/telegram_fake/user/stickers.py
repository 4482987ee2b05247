"""A user sends a sticker."""

import base64
import re

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.rules.media import media_content
from harnessd.telegram_fake.rules.stickers import enrol, find_set
from harnessd.telegram_fake.state.file_records import File, StickerSet
from harnessd.telegram_fake.state.records import Post
from harnessd.telegram_fake.state.world import World
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.seat import Seat
from harnessd.telegram_fake.user.writing import say

_SET_NAME = re.compile(r"[A-Za-z]\w{0,63}", re.ASCII)
_BLANK_WEBP = base64.b64decode(
    "UklGRiwAAABXRUJQVlA4TB8AAAAv/8F/EAcQEREQCCT7e89QRP8z/vOf//znP//5z/8BAA=="
)  # 512 by 512


@action("sticker")
def send_sticker(
    seat: Seat,
    emoji: str,
    *,
    set_name: str = "TestStickers",
    reply_to: int | None = None,
    thread: int | None = None,
) -> Post:
    """The user sends a set's sticker for this emoji. Unless a bot made the set, both come to exist.

    emoji: its emoji
    set_name (--set): its set (default TestStickers)
    """
    if not (emoji and _SET_NAME.fullmatch(set_name)):
        raise Impossible("a sticker needs an emoji, and a set whose name has letters, digits and underscores")
    return say(
        seat, "sticker", media_content(_sticker(seat.world, emoji, set_name), "sticker"), reply_to, thread
    )


def _sticker(world: World, emoji: str, set_name: str) -> File:
    found = find_set(world, set_name) or StickerSet(set_name.lower(), set_name, set_name, 0, "regular")
    if found.type == "custom_emoji":
        raise Impossible(f"{found.name} holds custom emoji, which are not sent as stickers")
    for file in filter(None, (world.storage.get(File, key) for key in found.files)):
        if file.details.get("emoji") == emoji:
            return file
    if found.bot:
        raise Impossible(f"{found.name} has no sticker for {emoji!r}")
    file = world.files.add(
        memoryview(_BLANK_WEBP), "sticker", 0, "sticker.webp", "image/webp", {"emoji": emoji}
    )
    found.files.append(enrol(world, found, file))
    return file
