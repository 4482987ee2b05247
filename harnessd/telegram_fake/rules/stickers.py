"""Sticker sets, and the two that Telegram itself provides."""

import gzip

import msgspec

from harnessd.telegram_fake.rules.media import media_content
from harnessd.telegram_fake.state.file_records import CustomEmoji, File, StickerSet
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.state.world import World

_EMOJI_IDS = 5 * 10**18
# The first topic icons, under their real ids since bots hard-code those. The gifts are made up.
_BUILT_IN = {
    "Topics": {
        "📰": "5434144690511290129",
        "💡": "5312536423851630001",
        "⚡️": "5312016608254762256",
        "🎙": "5377544228505134960",
        "🔝": "5418085807791545980",
        "🗣": "5370870893004203704",
        "🆒": "5420216386448270341",
        "❗️": "5379748062124056162",
        "📝": "5373251851074415873",
        "📆": "5433614043006903194",
        "📁": "5357315181649076022",
        "🔎": "5309965701241379366",
    },
    "Gifts": {"🧸": "", "🌹": "", "🎂": ""},
}
_EMPTY_ANIMATION = {"tgs": 1, "v": "5.5.2", "fr": 60, "ip": 0, "op": 60, "w": 512, "h": 512, "layers": []}


def find_set(world: World, name: str) -> StickerSet | None:
    found = world.storage.get(StickerSet, name.lower())
    if found is None and name.title() in _BUILT_IN:
        found = StickerSet(name.lower(), name.title(), name.title(), 0, "custom_emoji")
        data = memoryview(gzip.compress(msgspec.json.encode(_EMPTY_ANIMATION)))
        for emoji, emoji_id in _BUILT_IN[found.name].items():
            details = {"emoji": emoji, "is_animated": True} | present(custom_emoji_id=emoji_id)
            found.files.append(
                enrol(world, found, world.files.add(data, "sticker", 0, "sticker.tgs", "", details))
            )
    return found


def enrol(world: World, sticker_set: StickerSet, file: File) -> int:
    """Mark a new file as a sticker of this set, and return its key."""
    file.details |= {"set_name": sticker_set.name, "type": sticker_set.type}
    file.details |= present(needs_repainting=sticker_set.needs_repainting)
    if sticker_set.type == "custom_emoji":
        emoji_id = file.details.setdefault("custom_emoji_id", str(_EMOJI_IDS + file.key))
        world.storage.save(CustomEmoji(emoji_id, file.key))
    world.storage.save(file)
    world.storage.save(sticker_set)
    return file.key


def stickers_json(world: World, keys: list[int]) -> list[JsonObject]:
    files = filter(None, (world.storage.get(File, key) for key in keys))
    return [media_content(file, "sticker").sticker or {} for file in files]


def built_in(world: World, name: str) -> list[JsonObject]:
    found = find_set(world, name)
    return stickers_json(world, found.files if found else [])
