"""Tells a mention that addresses the agent from one that is only quoted."""

import re
from collections.abc import Iterator
from functools import lru_cache

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_QUOTED_LINE = re.compile(r"\s*(?:[-*+]\s+|\d+[.)]\s+)?(?:>|bq\. )")
# Discourse's [quote], and the HTML that Markdown and Textile let through.
_MARK = re.compile(
    r"(?P<open>\[quote\b[^\[\]\n]*\]|<(?:blockquote|pre|code)\b[^<>\n]*>|<!--)"
    r"|(?P<close>\[/quote\]|</(?:blockquote|pre|code)>|-->)"
    r"|(?P<code>``[^`\n]+``|`[^`\n]+`)",
    re.IGNORECASE,
)


def mentions(text: str, mention: str) -> bool:
    pattern = _pattern(mention)
    return bool(pattern.search(text)) and any(map(pattern.search, _outside_marks(_own_lines(text))))


@lru_cache(maxsize=16)
def _pattern(mention: str) -> re.Pattern[str]:
    # Not part of a mail address, a path or a longer name; a full stop may end the sentence.
    return re.compile(rf"(?<![\w@/]){re.escape(mention.strip())}(?![\w@/]|[.-]+\w)", re.IGNORECASE | re.ASCII)


def _own_lines(text: str) -> str:
    """The text without quoted lines and fenced code."""
    kept = []
    fence = ""
    for line in text.splitlines():
        mark = found[1] if (found := _FENCE.match(line)) else ""
        if fence:
            fence = "" if mark.startswith(fence) else fence
        elif mark:
            fence = mark
        elif not _QUOTED_LINE.match(line):
            kept.append(line)
    return "\n".join(kept)


def _outside_marks(text: str) -> Iterator[str]:
    depth = start = 0
    for mark in _MARK.finditer(text):
        if depth == 0:
            yield text[start : mark.start()]
        depth = max(0, depth + {"open": 1, "close": -1}.get(mark.lastgroup or "", 0))
        start = mark.end()
    if depth == 0:
        yield text[start:]
