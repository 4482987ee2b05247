"""What a reader finds in a rich message: its words and its buttons."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

_TEXT_FIELDS = ("summary", "text", "alternative_text", "expression", "button", "caption", "credit")


def plain_text(value: Any) -> str:
    """Of a message, a block or a RichText. Each block, list item and table row starts a line."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "".join(map(plain_text, value))
    lines = [plain_text(value[name]) for name in _TEXT_FIELDS if name in value]
    lines += [" | ".join(map(plain_text, row)) for row in value.get("cells", ())]
    lines += [f"{item['label']} {plain_text(item)}" for item in value.get("items", ())]
    lines += map(plain_text, value.get("blocks", ()))
    return "\n".join(filter(None, lines))


def joined(pieces: Iterable[Any]) -> list[Any]:
    """The pieces of a RichText, with neighbouring strings made one."""
    runs = groupby(pieces, lambda piece: isinstance(piece, str))
    return [piece for is_plain, run in runs for piece in (["".join(run)] if is_plain else run)]


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(child)


def button_rows(message: dict[str, Any]) -> list[list[dict[str, Any]]]:
    rows = (
        each.get("buttons") or [each["button"]]
        for each in objects_in(message)
        if "buttons" in each or "button" in each
    )
    return [[button | {"text": plain_text(button["text"])} for button in row] for row in rows]
