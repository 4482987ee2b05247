"""Telegram's readings of small values: case, integers, date formats and valid Unicode."""

import re

# What the markup parsers count as white space.
SPACES = " \t\r\n\0\v"

_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_LEADING_INTEGER = re.compile(r"(-?)([0-9]+)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def ascii_lower(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_ASCII_LOWER)


def is_unicode(text: str) -> bool:
    """False for text holding half a surrogate pair, which has no UTF-8 form."""
    return text.isascii() or not _SURROGATE.search(text)


def exact_integer(text: str, bits: int) -> int | None:
    """A signed integer that fits and is written in the shortest way, else None."""
    if not _CANONICAL_INTEGER.fullmatch(text):
        return None
    value = int(text)
    return value if -(1 << bits - 1) <= value < 1 << bits - 1 else None


def leading_integer(text: str, bits: int = 64) -> int:
    """The number that `text` starts with, or 0, wrapped round as a C integer is."""
    found = _LEADING_INTEGER.match(text)
    half = 1 << (bits - 1)
    # 10**bits is a multiple of 2**bits, so earlier digits cannot matter.
    return (int(found[1] + found[2][-bits:]) + half) % (2 * half) - half if found else 0


def date_format(letters: str, *, last_wins: bool = False) -> str | None:
    """A date_time format as Telegram returns it, or None if it is invalid.

    Given both the short and the long form of a part, markup keeps the short one and an explicit
    entity the last one.
    """
    if letters in ("r", "R"):
        return "r"
    if letters.strip("wWdDtT"):
        return None
    result = "w" if "w" in letters.lower() else ""
    for forms in ("dD", "tT"):
        if given := [form for form in forms if form in letters]:
            result += max(given, key=letters.rfind) if last_wins else given[0]
    return result
