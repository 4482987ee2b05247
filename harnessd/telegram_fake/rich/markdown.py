"""Rich Markdown: GitHub's, with formulas, marks, spoilers and footnotes."""

import re
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from harnessd.telegram_fake.errors import BadRequest

_MAX_OPEN_BRACKETS = 4  # links cannot nest, so the outer ones of more are text
_MAX_LINK_CHARACTERS = 1 << 18  # in all, since each use of a reference repeats its address
# Escapes, code and tags hide the brackets in them.
_BRACKET = re.compile(r"\\.|(?<!`)(`++).+?(?<!`)\1(?!`)|<[a-zA-Z][^<>]*+>|[\[\]]", re.DOTALL)
_MAX_NESTING = 36  # the parser counts a list twice, and must see past Telegram's 16 levels
_FOOTNOTE = re.compile(r"\[\^([^\]\s]{1,64})\]:[ \t]*(.*)")
_FORMULA_BLOCK = re.compile(r"\$\$((?:[^$\n]|\n(?!\n))+)\$\$[ \t]*(?=\n|\Z)")
_TASK = re.compile(r"<li>(\n<p>)?\[([ xX])\] ")
# Markdown is read inside these block tags, and inside no others.
_HOLDS_MARKDOWN = re.compile(r"\s*</?(details|summary|tg-collage|tg-slideshow)\b")
_INLINE: tuple[tuple[re.Pattern[str], Callable[[str], str]], ...] = (
    (re.compile(r"\$\$([^$]+)\$\$"), lambda text: f"<tg-math>{escape(text)}</tg-math>"),
    # As on GitHub, "$5 and $6" is no formula.
    (re.compile(r"\$(?!\s)([^$\n]+)(?<!\s)\$(?!\w)"), lambda text: f"<tg-math>{escape(text)}</tg-math>"),
    (re.compile(r"==(?!\s)((?:[^=]|=(?!=))+)(?<!\s)=="), lambda text: f"<mark>{_inline(text)}</mark>"),
    (re.compile(r"\|\|(?!\s)([^|]+)(?<!\s)\|\|"), lambda text: f"<tg-spoiler>{_inline(text)}</tg-spoiler>"),
    (re.compile(r"\[\^([^\]\s]{1,64})\]"), lambda name: f'<a href="#{escape(name)}">{escape(name)}</a>'),
)


def to_html(markdown: str) -> str:
    environment: dict[str, Any] = {}
    tokens = _PARSER.parse(markdown, environment)
    values = (value for token in tokens for child in token.children or () for value in child.attrs.values())
    if sum(len(str(value)) for value in values) > _MAX_LINK_CHARACTERS:
        raise BadRequest("RICH_MESSAGE_TEXT_TOO_LONG")
    html: str = _PARSER.renderer.render(tokens, _PARSER.options, environment)
    return _TASK.sub(
        lambda task: f'<li><input type="checkbox"{" checked" * (task[2] != " ")}>{task[1] or ""}', html
    )


def _inline(markdown: str) -> str:
    return str(_PARSER.renderInline(markdown))


def _inline_rule(state: StateInline, silent: bool) -> bool:
    for pattern, render in _INLINE if state.src[state.pos] in "$=|[" else ():
        if found := pattern.match(state.src, state.pos, state.posMax):
            if not silent:
                state.push("html_inline", "", 0).content = render(found[1])
            state.pos = found.end()
            return True
    return False


def _plain_bracket_rule(state: StateInline, silent: bool) -> bool:
    """Takes a "[" that opens no link as text. The parser would search for the end of each one anew."""
    end = state.pos + state.src.startswith("![", state.pos)
    if state.src[end] != "[":
        return False
    closing = _closing_brackets(state.src).get(end)
    if closing and (state.src.startswith("(", closing + 1) or "references" in state.env):
        return False
    if not silent:
        state.append_pending(state.src[state.pos])
    state.pos += 1
    return True


@lru_cache(maxsize=4)
def _closing_brackets(source: str) -> dict[int, int]:
    """The place of the "]" for each "[" that may open a link."""
    opened: deque[int] = deque(maxlen=_MAX_OPEN_BRACKETS)
    closing = {}
    for found in _BRACKET.finditer(source):
        if found[0] == "[":
            opened.append(found.start())
        elif found[0] == "]" and opened:
            closing[opened.pop()] = found.start()
    return closing


def _block_rule(state: StateBlock, line: int, _end: int, silent: bool) -> bool:
    start = state.bMarks[line] + state.tShift[line]
    if found := _FOOTNOTE.match(state.src, start):
        html = f'<footer><tg-reference name="{escape(found[1])}">{_inline(found[2])}</tg-reference></footer>'
    elif found := _FORMULA_BLOCK.match(state.src, start):
        html = f"<tg-math-block>{escape(found[1])}</tg-math-block>"
    else:
        return False
    if not silent:
        state.push("html_block", "", 0).content = html
        state.line = line + found[0].count("\n") + 1
    return True


def _render_html_block(_renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    html: str = tokens[index].content
    return _inline(html) if _HOLDS_MARKDOWN.match(html) else html


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True  # each link is checked later, by Telegram's rules


_PARSER = _Parser("commonmark", {"maxNesting": _MAX_NESTING}).enable(["table", "strikethrough"])
_PARSER.inline.add_terminator_char("|")
_PARSER.inline.ruler.before("link", "telegram", _inline_rule)
_PARSER.inline.ruler.before("link", "plain_bracket", _plain_bracket_rule)
_PARSER.block.ruler.before("reference", "telegram", _block_rule, {"alt": ["paragraph"]})
_PARSER.add_render_rule("html_block", _render_html_block)
