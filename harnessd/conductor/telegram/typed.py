"""What a person typed, from what their Telegram app made of it."""

from collections.abc import Sequence

from harnessd.conductor.telegram.rich_text import Entity

# The apps take these marks out of the text, also those of __init__ and a || b || c.
_MARKS = {"bold": "**", "italic": "__", "strikethrough": "~~", "spoiler": "||", "code": "`"}


def with_marks(text: str, entities: Sequence[Entity]) -> str:
    """The text with the marks of its formatting, and the targets of its links, put back."""
    marks: list[tuple[int, int, str]] = []
    for order, entity in enumerate(sorted(entities, key=lambda each: (each.offset, -each.length)), 1):
        opening, closing = _marks_of(entity)
        marks += [(entity.offset, order, opening), (entity.offset + entity.length, -order, closing)]
    units, parts, done = text.encode("utf-16-le"), [], 0
    for offset, _, mark in sorted(marks):
        parts += [units[done : 2 * offset], mark.encode("utf-16-le")]
        done = 2 * offset
    return b"".join([*parts, units[done:]]).decode("utf-16-le", "replace")


def _marks_of(entity: Entity) -> tuple[str, str]:
    if entity.type == "pre":
        return f"```{entity.language}\n", "\n```"
    if entity.type == "text_link":
        return "[", f"]({entity.url})"
    return _MARKS.get(entity.type, ""), _MARKS.get(entity.type, "")
