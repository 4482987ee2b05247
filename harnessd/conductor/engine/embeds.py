"""Keeps a model's Markdown from loading anything when it is viewed: an image's address can carry data out."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.token import Token

_OPENING = re.compile(r"!(?=\[)|<(?=[A-Za-z/!?])")


def without_embeds(markdown: str) -> str:
    """Images become links, and HTML becomes text. Code stays as it is, unless it shares a block with either."""
    if not _OPENING.search(markdown):
        return markdown
    lines = re.split(r"\r\n?|\n", markdown)
    harmless = _harmless_lines("\n".join(lines))
    mended = [line if number in harmless else _escaped(line) for number, line in enumerate(lines)]
    return "\n".join(mended)


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in the text can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _escaped(text: str) -> str:
    return _OPENING.sub(lambda found: "&lt;" if found[0] == "<" else "&#33;", text)


def _harmless_lines(markdown: str) -> set[int]:
    from markdown_it import MarkdownIt  # late, as few answers need it

    harmless: set[int] = set()
    suspect: set[int] = set()
    # Without HTML, as that is how the text will read once it is escaped.
    for token in MarkdownIt("commonmark", {"html": False}).enable("table").parse(markdown):
        if token.map and token.type in ("fence", "code_block", "inline"):
            (suspect if token.type == "inline" and _embeds(token) else harmless).update(range(*token.map))
    return harmless - suspect


def _embeds(inline: "Token") -> bool:
    # A tag that starts a line opens an HTML block, even in the middle of a code span.
    return any(line.lstrip().startswith("<") for line in inline.content.split("\n")) or any(
        child.type == "image" or (child.type == "text" and _OPENING.search(child.content))
        for child in inline.children or ()
    )
