"""From a call's text, parse_mode and entities to what the message holds.

There are two stages, because Telegram looks the chat up between them: a call with bad markup and
a bad chat hears about the markup, but one with blank text and a bad chat hears about the chat.
"""

from collections.abc import Callable
from typing import Any

from . import cleaning
from .detection import detect_on_server
from .entity import Entity, Formatted, MarkupError, utf8_length
from .explicit import check_arguments, check_positions, read_entities
from .html import parse_html
from .markdown import parse_markdown
from .markdown_v2 import parse_markdown_v2
from .overlaps import add_detected, normalise
from .scalars import ascii_lower, is_unicode

MAX_SOURCE_BYTES = 32_768
MAX_ENTITIES = 100
MAX_ENTITY_DATA_BYTES = 9_500
_BYTES_PER_ENTITY = 12  # its type, offset and length

_PARSERS = {"html": parse_html, "markdownv2": parse_markdown_v2, "markdown": parse_markdown}
_USUAL_SPELLINGS = {name: name.lower() for name in ("HTML", "MarkdownV2", "Markdown")}

# The Bot API User with this id, if the bot can mention that user.
FindUser = Callable[[int], dict[str, Any] | None]


def parse(text: str, parse_mode: str = "", entities: object = None) -> Formatted:
    """Read the markup or, without a parse mode, the decoded `entities` argument."""
    if len(text) > MAX_SOURCE_BYTES // 4 and utf8_length(text) > MAX_SOURCE_BYTES:
        raise MarkupError("text is too long")
    mode = _USUAL_SPELLINGS.get(parse_mode) or (parse_mode and ascii_lower(parse_mode))
    if not text or not mode or mode == "none":
        return Formatted(text, read_entities(entities) if isinstance(entities, list) else [])
    if mode not in _PARSERS:
        raise MarkupError("unsupported parse_mode")
    if not (text.isascii() or is_unicode(text)):
        raise MarkupError("text must be encoded in UTF-8")
    return _PARSERS[mode](text)


def finish(
    parsed: Formatted, *, allow_empty: bool = False, trim: bool = True, find_user: FindUser | None = None
) -> Formatted:
    """Normalise, clean, trim and detect. This uses up `parsed`, whose entities change in place."""
    if parsed.entities and not parsed.is_tidy:
        check_arguments(parsed.entities)
    result = parsed if cleaning.is_in_order(parsed) else _cleaned(parsed)
    stripped = result.text.strip(" \n")
    if not (allow_empty or stripped[:1].isalnum()) and cleaning.is_blank(stripped):
        raise MarkupError("text must be non-empty")
    if not stripped:
        return Formatted("", [])
    if trim and len(stripped) < len(result.text):
        result = cleaning.trim(result)
    if detected := detect_on_server(result.text):
        result = Formatted(result.text, add_detected(result.entities, detected))
    if result.entities:
        result.entities = _as_stored(result.entities, find_user)
    return result


def format_text(
    text: str,
    parse_mode: str = "",
    entities: object = None,
    *,
    allow_empty: bool = False,
    find_user: FindUser | None = None,
) -> Formatted:
    return finish(parse(text, parse_mode, entities), allow_empty=allow_empty, find_user=find_user)


def _cleaned(parsed: Formatted) -> Formatted:
    if not is_unicode(parsed.text):
        raise MarkupError("strings must be encoded in UTF-8")
    if not parsed.entities:
        return Formatted(cleaning.clean_string(parsed.text), [])
    check_positions(parsed.entities)
    return cleaning.clean(parsed.text, normalise(parsed.entities))


def _as_stored(entities: list[Entity], find_user: FindUser | None) -> list[Entity]:
    """Apply the limits of Telegram's own servers, which also drop mentions of strangers."""
    kept, size = entities[:MAX_ENTITIES], 0
    for entity in entities[:MAX_ENTITIES]:
        if data := entity.url or entity.language:
            size += len(data) if data.isascii() else utf8_length(data)
        elif entity.user and find_user:
            entity.user = find_user(entity.user["id"])
            if entity.user is None:
                kept.remove(entity)
    if size + _BYTES_PER_ENTITY * len(kept) > MAX_ENTITY_DATA_BYTES:
        raise MarkupError("ENTITIES_TOO_LONG")
    return kept
