"""Parses a reply's Markdown into blocks, so that a growing reply costs only its new end."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.token import Token

from harnessd.text import printable

# Text that is longer, or has more markup, is shown as it is, since parsing it would freeze the front end.
_LONGEST = 200_000
_MOST_WORK = 40_000
_WORK_BY_CHARACTER = {"[": 10, "\n": 5, "|": 4, "*": 1, "_": 1, "`": 1, ">": 1}
_MOST_CELLS = 50_000
# A block that is nested deeper is shown as it is too, or its text would be indented out of view.
_DEEPEST = 20
_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
# More text can still change the last block, or join it to the one before, so these two are parsed again.
_OPEN_BLOCKS = 2

_parser = MarkdownIt("js-default", {"breaks": True})  # HTML is text in this preset
_parser.validateLink = lambda url: bool(_SAFE_LINK.match(url))  # type: ignore[method-assign]


@dataclass(frozen=True, eq=False)
class Block:
    start: int  # in the text
    tokens: list[Token]


class Document:
    """A block that an update leaves alone stays the same object, so what was drawn for it can be kept."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._text = ""
        self._defines_links = False

    def update(self, text: str) -> int:
        """Give the number of leading blocks that were kept."""
        text = printable(text)
        if text == self._text:
            return len(self.blocks)
        if _is_too_costly(text):
            self.blocks, self._text = [Block(0, _verbatim(text))], text
            return 0
        kept = max(0, len(self.blocks) - _OPEN_BLOCKS)
        if not text.startswith(self._text) or self._defines_links:
            kept = 0
        environment: dict[str, object] = {}
        blocks = list(_parse(text, self.blocks[kept].start if kept else 0, environment))
        # A link definition (`[name]: url`) can change any earlier block, so then nothing is kept.
        self._defines_links = bool(environment.get("references"))
        if kept and self._defines_links:
            return self.update(text)
        self.blocks[kept:] = blocks
        self._text = text
        return kept


def _parse(text: str, start: int, environment: dict[str, object]) -> Iterator[Block]:
    line_starts = [start, *(start + each.end() for each in re.finditer("\n", text[start:])), len(text)]
    tokens: list[Token] = []
    for token in _parser.parse(text[start:], environment):
        _make_safe(token)
        tokens.append(token)
        if token.level == 0 and token.nesting <= 0:
            begin, end = (line_starts[line] for line in tokens[0].map or (0, -1))
            yield Block(begin, _verbatim(text[begin:end]) if _is_too_deep(tokens) else tokens)
            tokens = []


def _verbatim(text: str) -> list[Token]:
    return [Token("code_block", "code", 0, content=text, block=True)]


def _is_too_costly(text: str) -> bool:
    work = sum(text.count(each) * cost for each, cost in _WORK_BY_CHARACTER.items())
    if len(text) > _LONGEST or work > _MOST_WORK:
        return True
    # A table's short rows are filled up to the width of its head.
    lines = text.split("\n") if "|" in text else []
    return len(lines) * max((line.count("|") for line in lines), default=0) > _MOST_CELLS


def _is_too_deep(tokens: list[Token]) -> bool:
    # A quote indents as far as a list and its item do.
    steps = (
        each.nesting * (1 + (each.tag == "blockquote"))
        for token in tokens
        for each in token.children or (token,)
    )
    return max(accumulate(steps)) > _DEEPEST


def _make_safe(inline: Token) -> None:
    """An image becomes a link, as loading it would tell its host what the model wrote into the address."""
    children = []
    for token in inline.children or ():
        if token.type == "image":
            children += [
                Token("link_open", "a", 1, attrs={"href": token.attrs["src"]}),
                Token("text", "", 0, content=f"🖼 {token.content or 'image'}"),
                Token("link_close", "a", -1),
            ]
        else:
            # A character reference, such as &#x202e;, has become its character by now.
            token.content = printable(token.content)
            children.append(token)
    if children:
        inline.children = children
