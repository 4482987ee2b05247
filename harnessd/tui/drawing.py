"""Draws one entry as lines of a given width. All that others wrote passes `printable`, and is never markup."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from markdown_it.token import Token
from pygments.lexers import get_all_lexers  # type: ignore[import-untyped]
from rich import markdown
from rich.cells import chop_cells, set_cell_size
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme
from textual.strip import Strip

from harnessd.frontend.frames import Json
from harnessd.frontend.markdown import Block, Document
from harnessd.text import one_line, printable

# Highlighting is redone for each piece of a growing block.
_LONGEST_HIGHLIGHTED = 8000
_CALLS_LISTED = 8
_BLANK = Strip([])
_MARKS = {"done": "✓", "failed": "✕", "denied": "⊘", "interrupted": "…"}


@dataclass(frozen=True)
class Palette:
    accent: str
    muted: str
    good: str
    warn: str
    bad: str
    panel: str
    syntax: str


DARK = Palette("#98a2ff", "#989fae", "#5bd096", "#f0b955", "#ff8a92", "#23252d", "github-dark")
LIGHT = Palette("#4f5bd5", "#646b7a", "#157a47", "#98600a", "#c22f3b", "#eff1f5", "friendly")


class Canvas:
    def __init__(self, width: int, palette: Palette) -> None:
        self.width = width
        self.palette = palette
        styles = {f"markdown.h{level}": f"bold {palette.accent}" for level in range(1, 7)}
        styles |= {f"markdown.{name}": palette.muted for name in ("block_quote", "hr", "table.border")}
        styles |= {f"markdown.{name}": palette.accent for name in ("item.bullet", "item.number", "link")}
        styles |= {
            "markdown.code": palette.warn,
            "markdown.code_block": "none",
            "markdown.table.header": "bold",
        }
        styles |= {"markdown.link_url": f"underline {palette.muted}"}
        self._console = Console(theme=Theme(styles), color_system="truecolor", markup=False, emoji=False)

    def lines(self, renderable: RenderableType, margin: str = "  ", color: str | None = None) -> list[Strip]:
        options = self._console.options.update(width=max(1, self.width - len(margin)), highlight=False)
        edge = Segment(margin, Style(color=color))
        return [Strip([edge, *line]) for line in self._console.render_lines(renderable, options, pad=False)]


class EntryView:
    """An entry, and its lines until it or the canvas changes."""

    def __init__(self, entry: Json) -> None:
        self.entry = entry
        self._document = Document()
        self._picture: list[Strip] = []
        self._canvas: Canvas | None = None
        self._lines: list[Strip] | None = None
        self._blocks: dict[Block, list[Strip]] = {}

    def update(self, entry: Json) -> None:
        if entry != self.entry:
            self.entry, self._lines = entry, None

    def show_picture(self, picture: list[Strip]) -> None:
        self._picture, self._lines = picture, None

    def lines(self, canvas: Canvas) -> list[Strip]:
        if canvas is not self._canvas:
            self._canvas, self._lines, self._blocks = canvas, None, {}
        if self._lines is None:
            drawn = self._reply(canvas) if self.entry["kind"] == "reply" else _plain(self.entry, canvas)
            self._lines = [*drawn, *(Strip([Segment("  "), *line]) for line in self._picture), _BLANK]
        return self._lines

    def _reply(self, canvas: Canvas) -> list[Strip]:
        entry, palette = self.entry, canvas.palette
        self._document.update(entry["text"])
        self._blocks = {
            block: self._blocks.get(block) or _block(block, canvas) for block in self._document.blocks
        }
        parts = [_calls(entry["tools"], canvas), *self._blocks.values()]
        lines = [line for part in parts if part for line in (_BLANK, *part)][1:]
        if entry["state"] == "live":
            doing = Text.assemble(("● ", palette.accent), (one_line(entry["activity"]), palette.muted))
            lines += canvas.lines(doing)
        return lines


def _plain(entry: Json, canvas: Canvas) -> list[Strip]:
    palette, text = canvas.palette, printable(entry["text"])
    if entry["kind"] == "user":
        when = time.strftime("  %H:%M", time.localtime(entry["time"]))
        head = (one_line(entry["participant"]), f"bold {palette.accent}"), (when, palette.muted)
        return canvas.lines(Text.assemble(*head, "\n", text), "┃ ", palette.accent)
    is_open = entry["kind"] == "prompt" and entry["buttons"]
    edge = ("┃ ", palette.warn) if is_open else ("│ ", palette.muted)
    lines = canvas.lines(Text(text, "" if is_open else palette.muted), *edge)
    if file := entry.get("file"):
        label = one_line(f"📎 {file['name']}")
        how = Text.assemble(
            (label, palette.accent), (f"  {file['size']:,} bytes · /save {file['id']}", palette.muted)
        )
        lines = lines * (text != label) + canvas.lines(how, *edge)
    if entry["code"]:
        code = Padding(Text(printable(entry["code"])), (0, 1), style=f"on {palette.panel}")
        lines += canvas.lines(code, *edge)
    return lines


def _calls(tools: Sequence[Json], canvas: Canvas) -> list[Strip]:
    palette, earlier = canvas.palette, len(tools) - _CALLS_LISTED
    rows = [Text(f"… {earlier} earlier", palette.muted)] if earlier > 0 else []
    for call in tools[-_CALLS_LISTED:]:
        mark = (_MARKS.get(call["state"], "?"), palette.good if call["state"] == "done" else palette.bad)
        rows.append(Text.assemble(mark, (one_line(f" {call['tool']} {call['text']}"), palette.muted)))
    for row in rows:
        row.truncate(max(1, canvas.width - 2), overflow="ellipsis")
    return [line for row in rows for line in canvas.lines(row)]


def _block(block: Block, canvas: Canvas) -> list[Strip]:
    lines = canvas.lines(_Markdown(block.tokens, canvas.palette))
    # Rich puts blank lines of its own around lists, quotes and tables.
    filled = [index for index, line in enumerate(lines) if line.text.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Code(markdown.CodeBlock):
    panel: str

    @classmethod
    def create(cls, document: markdown.Markdown, token: Token) -> "_Code":
        assert isinstance(document, _Markdown)
        code = cls(token.info.partition(" ")[0].lower(), document.palette.syntax)
        code.panel = document.palette.panel
        return code

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = self.text.plain.rstrip()
        if self.lexer_name in _languages() and len(code) <= _LONGEST_HIGHLIGHTED:
            yield Syntax(
                code,
                self.lexer_name,
                theme=self.theme,
                word_wrap=True,
                padding=(0, 1),
                background_color=self.panel,
            )
        else:
            # Not Text, whose wrapping at words is slow.
            style, width = Style(bgcolor=self.panel), max(2, options.max_width - 2)
            for line in code.expandtabs(4).split("\n"):
                for piece in chop_cells(line, width) or [""]:
                    yield Segment(f" {set_cell_size(piece, width)} ", style)
                    yield Segment.line()


@cache
def _languages() -> frozenset[str]:
    """Asked for any other name, Pygments searches every installed package."""
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


class _Markdown(markdown.Markdown):
    """Rich's renderer on tokens that are parsed already. A link shows its address, and is not clickable."""

    elements = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, tokens: list[Token], palette: Palette) -> None:
        # Not Rich's own constructor, which builds a parser each time.
        self.parsed = tokens
        self.palette = palette
        self.style = "none"
        self.justify = None
        self.hyperlinks = False
        self.inline_code_lexer = None
        self.inline_code_theme = palette.syntax
