"""JSON as Telegram reads it: the first of two equal keys counts, and strings may hold raw controls."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

MAX_DEPTH = 100
_decode, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
_SPACE = re.compile(r"[ \t\r\n]*")


def _first_counts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        members.setdefault(name, value)
    return members


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(object_pairs_hook=_first_counts, parse_constant=_refuse_constant, strict=False)


def decode_ordinary(source: bytes) -> tuple[Any, bytes] | None:
    """The value and its compact form, at speed. None if the source needs the lenient reader."""
    try:
        value = _decode(source)
        compact = _encode(value)
    except (ValueError, RecursionError):
        return None
    # msgspec keeps the last of two equal keys. Dropping one shows as fewer colons in the compact form.
    if compact != source and (compact.count(b":") != source.count(b":") or b"\\u003" in source):
        return None
    if (
        len(compact) > 2 * MAX_DEPTH
        and compact.count(b"[") + compact.count(b"{") > MAX_DEPTH
        and _is_too_deep(value)
    ):
        return None
    return value, compact


def decode_json(text: str) -> Any:
    """Raises ValueError, also for strings that UTF-8 cannot hold."""
    if ordinary := decode_ordinary(text.encode()):
        return ordinary[0]
    value, end = _value_at(text, 0)
    if end != len(text):
        raise ValueError("data after the value")
    msgspec.json.encode(value)
    return value


def readable_members(text: str) -> Iterator[tuple[str, Any]]:
    """An object's members up to its first error: the official server goes on with those."""
    return ((name, value) for name, value, _ in _members(text))


def spellings(text: str) -> dict[str, str]:
    """Each member's value as it is written."""
    return _first_counts([(name, text[span].strip(" \t\r\n")) for name, _, span in _members(text)])


def _members(text: str) -> Iterator[tuple[str, Any, slice]]:
    position, separator = _skip_space(text, 0), "{"
    try:
        while text.startswith(separator, position):
            name, position = _value_at(text, position + 1)
            if not isinstance(name, str) or not text.startswith(":", position):
                return
            start = position + 1
            value, position = _value_at(text, start)
            yield name, value, slice(start, position)
            separator = ","
    except ValueError:
        return


def _value_at(text: str, position: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, _skip_space(text, position))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if _is_too_deep(value):
        raise ValueError("nested too deeply")
    return value, _skip_space(text, end)


def _skip_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True
