"""The characters that Telegram deletes, replaces or trims, and what that does to entities."""

import re
from bisect import bisect_left

from .entity import (
    Entity,
    Formatted,
    MarkupError,
    are_apart,
    astral_indexes,
    position,
    utf8_length,
    utf16_length,
)
from .overlaps import normalise

_DELETED_SET = "\r\u2028-\u202e\u030a\u0333\u033f"
_DELETED = re.compile(f"[{_DELETED_SET}]")
_CONTROL = re.compile("[\0-\t\v-\x1f]")
_REPEATED_DIRECTION_MARK = re.compile("[\u200e\u200f](?=[\u200e\u200f])")
_UNCLEAN = re.compile(f"[\0-\t\v-\x1f\u200e\u200f{_DELETED_SET}]")
# Also what has no UTF-8 form, or takes two UTF-16 units.
_UNUSUAL = re.compile(f"{_UNCLEAN.pattern[:-1]}\ud800-\udfff\U00010000-\U0010ffff]")
_VISIBLE = re.compile(
    "[^ \n\xa0\u1680\u180e\u2000-\u200f\u202e\u202f\u205f\u2800\u3000\ufeff\ufffc\U000e0000-\U000e007f]"
)


def clean_string(text: str) -> str:
    if not _UNCLEAN.search(text):
        return text
    return _REPEATED_DIRECTION_MARK.sub("\u200c", _CONTROL.sub(" ", _DELETED.sub("", text)))


def is_in_order(parsed: Formatted) -> bool:
    """True if the text is clean, and its entities lie apart and within it. Most messages are so."""
    text, entities = parsed.text, parsed.entities
    if entities and not (
        parsed.is_tidy or (are_apart(entities) and entities[-1].offset + entities[-1].length <= len(text))
    ):
        return False
    return (text.isascii() and text.replace("\n", "").isprintable()) or not _UNUSUAL.search(text)


def is_blank(text: str) -> bool:
    return not _VISIBLE.search(text)


def clean(text: str, entities: list[Entity]) -> Formatted:
    """Clean the text, and move its normalised entities with it."""
    wide = astral_indexes(text)
    _check_bounds(text, entities, wide)
    cleaned = clean_string(text)
    if len(cleaned) == len(text):
        return Formatted(cleaned, entities)
    deleted = [match.start() + bisect_left(wide, match.start()) for match in _DELETED.finditer(text)]
    for entity in entities:
        before = bisect_left(deleted, entity.offset)
        entity.length -= bisect_left(deleted, entity.offset + entity.length) - before
        entity.offset -= before
    return Formatted(cleaned, normalise(entities))


def _check_bounds(text: str, entities: list[Entity], wide: list[int]) -> None:
    """Refuse entities that split a surrogate pair or pass the end of the text."""
    size = len(text) + len(wide)
    if wide:
        _check_surrogate_pairs(text, entities, wide)
    overlong = None
    for entity in entities:
        if entity.offset > size:
            raise MarkupError(f"entity begins after the end of the text at UTF-16 offset {entity.offset}")
        if entity.offset + entity.length > size:
            overlong = entity
    if overlong:
        raise MarkupError(
            f"entity beginning at UTF-16 offset {overlong.offset} ends after the end of the text "
            f"at UTF-16 offset {overlong.offset + overlong.length}"
        )


def _check_surrogate_pairs(text: str, entities: list[Entity], wide: list[int]) -> None:
    middles = {index + before + 1: index for before, index in enumerate(wide)}
    # Telegram meets faults in text order: at one place, ends come first, innermost first.
    faults = []
    for number, entity in enumerate(entities):
        if (end := entity.offset + entity.length) in middles:
            faults.append((end, 0, -number, f"beginning at UTF-16 offset {entity.offset} ends"))
        if entity.offset in middles:
            faults.append((entity.offset, 1, number, "begins"))
    if faults:
        middle, _, _, what = min(faults)
        following = utf8_length(text[: middles[middle] + 1])
        raise MarkupError(f"entity {what} in a middle of a UTF-16 symbol at byte offset {following}")


def trim(formatted: Formatted) -> Formatted:
    """Drop trailing spaces and line breaks, and leading ones up to the first entity."""
    text, entities = formatted.text.rstrip(" \n"), formatted.entities
    if len(text) < len(formatted.text):
        size = utf16_length(text)
        entities = [entity for entity in entities if entity.offset < size]
        for entity in entities:
            entity.length = min(entity.length, size - entity.offset)
        entities.sort(key=position)
    if leading := len(text) - len(text.lstrip(" \n")):
        leading = min(leading, entities[0].offset) if entities else leading
        for entity in entities:
            entity.offset -= leading
    return Formatted(text[leading:], entities)
