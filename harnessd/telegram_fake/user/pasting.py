"""Cuts a text that is too long for one message, as Telegram's apps do."""

from collections.abc import Iterator

import msgspec

from harnessd.telegram_fake.markup import Formatted, is_blank, utf16_length

_BREAKS = ("\n\n", "\n", " ")


def parts_of(whole: Formatted, limit: int) -> Iterator[Formatted]:
    """Parts of at most `limit` characters. Each ends at the best break in its second half, if there is one."""
    text, start, offset = whole.text, 0, 0
    while start < len(text):
        end = start + limit
        if end < len(text):
            breaks = (text.rfind(mark, start + limit // 2, end) for mark in _BREAKS)
            end = next((place + 1 for place in breaks if place >= 0), end)
        piece = text[start:end]
        size = utf16_length(piece)
        spans = (
            (each, max(each.offset - offset, 0), min(each.offset + each.length - offset, size))
            for each in whole.entities
        )
        entities = [
            msgspec.structs.replace(each, offset=first, length=last - first)
            for each, first, last in spans
            if first < last
        ]
        if not is_blank(piece):
            yield Formatted(piece, entities)
        start, offset = end, offset + size
