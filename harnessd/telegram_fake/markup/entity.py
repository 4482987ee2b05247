"""Entities, their order, and their UTF-16 offsets."""

import re
from bisect import bisect_left
from typing import Any

import msgspec

from harnessd.telegram_fake.errors import BadRequest

STYLES = frozenset({"bold", "italic", "underline", "strikethrough", "spoiler"})
QUOTES = frozenset({"blockquote", "expandable_blockquote"})
# No style shows inside these.
VERBATIM = frozenset({"code", "pre", "date_time"})

# Of two entities over the same text, the lower rank is the outer one. Detected entities rank 5.
_RANKS = dict.fromkeys(QUOTES, 0) | {"pre": 1, "code": 2, "date_time": 3, "text_link": 4, "text_mention": 4}
_RANKS |= {"bold": 6, "italic": 7, "underline": 8, "strikethrough": 9, "spoiler": 10, "custom_emoji": 11}
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class MarkupError(BadRequest):
    """Text that Telegram refuses."""


class Entity(msgspec.Struct, omit_defaults=True, gc=False):
    """A Bot API MessageEntity."""

    type: str
    offset: int
    length: int
    url: str | None = None
    user: dict[str, Any] | None = None
    language: str | None = None
    custom_emoji_id: str | None = None
    unix_time: int | None = None
    date_time_format: str | None = None


class Formatted(msgspec.Struct, gc=False):
    text: str
    entities: list[Entity]
    # The parser has already found that the entities lie apart, and that their arguments need no change.
    is_tidy: bool = False


def position(entity: Entity) -> tuple[int, int, int, bool]:
    """Sort key: by offset, then outer before inner."""
    return entity.offset, -entity.length, _RANKS.get(entity.type, 5), entity.language is None


def are_apart(entities: list[Entity]) -> bool:
    """True if they are in order, and none is empty or touches another, which is the usual case."""
    end = -1
    for entity in entities:
        if entity.offset <= end or entity.length <= 0:
            return False
        end = entity.offset + entity.length
    return True


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def covered_text(text: str, entity: Entity) -> str:
    units = text.encode("utf-16-le")
    return units[2 * entity.offset : 2 * (entity.offset + entity.length)].decode("utf-16-le", "replace")


def utf8_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def astral_indexes(text: str) -> list[int]:
    """Where the characters that take two UTF-16 units stand."""
    return [] if text.isascii() else [match.start() for match in _ASTRAL.finditer(text)]


def count_in_utf16(text: str, entities: list[Entity]) -> None:
    """Turn offsets and lengths from code points into UTF-16 units."""
    if entities and (wide := astral_indexes(text)):
        for entity in entities:
            before = bisect_left(wide, entity.offset)
            entity.length += bisect_left(wide, entity.offset + entity.length) - before
            entity.offset += before
