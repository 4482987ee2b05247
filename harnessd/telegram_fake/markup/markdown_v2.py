"""parse_mode=MarkdownV2."""

import re

import msgspec

from .entity import Entity, Formatted
from .links import linked_emoji_id, linked_time
from .parsing import MAX_SELF_LINK_DEPTH, assemble, byte_offset, link_entity, read_fence_head, syntax_error

# Each pattern takes a run of text, escapes included, and then the token that ends it.
_ESCAPED = r"\\[\x01-\x7e]?"
_PROSE = re.compile(rf"((?:[^\\_*\[\]()~`>#+\-=|{{}}.!\n]+|{_ESCAPED})*+)(__|\|\||!\[|```|.|$)", re.DOTALL)
_CODE = re.compile(rf"((?:[^\\`]+|{_ESCAPED})*+)(```|`|$)")
_TARGET = re.compile(rf"\(((?:[^\\)]+|{_ESCAPED})*+)(\)?)")
_ESCAPE = re.compile(r"\\([\x01-\x7e])")


class _Kind(msgspec.Struct, frozen=True):
    type: str
    name: str  # in error messages
    closer: str


_QUOTE = _Kind("blockquote", "BlockQuote", "")
_SPOILER = _Kind("spoiler", "Spoiler", "||")
_INLINE_CODE = _Kind("code", "Code", "`")
_LINK = _Kind("text_link", "TextUrl", "]")
_EMOJI_OR_TIME = _Kind("custom_emoji", "CustomEmoji", "]")
_OPENERS = {
    "*": _Kind("bold", "Bold", "*"),
    "_": _Kind("italic", "Italic", "_"),
    "__": _Kind("underline", "Underline", "__"),
    "~": _Kind("strikethrough", "Strikethrough", "~"),
    "```": _Kind("pre", "Pre", "```"),
    "||": _SPOILER,
    "`": _INLINE_CODE,
    "[": _LINK,
    "![": _EMOJI_OR_TIME,
}


class _Open(msgspec.Struct, gc=False):
    kind: _Kind
    source_index: int
    offset: int
    first_piece: int
    language: str | None = None


def parse_markdown_v2(source: str) -> Formatted:
    return _Parser(source).parse()


def _unescape(text: str) -> str:
    return "".join(_ESCAPE.split(text)) if "\\" in text else text


class _Parser:
    __slots__ = ("at_line_start", "entities", "in_quote", "length", "open", "pieces", "source")

    def __init__(self, source: str) -> None:
        self.source = source
        self.pieces: list[str] = []
        self.length = 0
        self.entities: list[Entity] = []
        self.open: list[_Open] = []
        self.in_quote = False
        self.at_line_start = True

    def parse(self) -> Formatted:
        index = 0
        while index < len(self.source):
            in_code = self.open and self.open[-1].kind.closer in ("`", "```")
            step = (_CODE if in_code else _PROSE).match(self.source, index)
            assert step
            run, token = step.groups()
            if run:
                self._add_run(run)
            index = self._take(token, step.start(2)) if token else step.end()
        if self.in_quote:
            self._close_quote(len(self.source), "")
        if self.open:
            raise self._unclosed()
        return assemble(self.pieces, self.entities)

    def _add(self, text: str) -> None:
        self.pieces.append(text)
        self.length += len(text)

    def _add_run(self, run: str) -> None:
        text = _unescape(run)
        self._add(text)
        if visible := text.rstrip("\r"):
            # A line break in code starts a line only if it is escaped.
            self.at_line_start = visible[-1] == "\n" and _ends_with_escaped_line_break(run)

    def _take(self, token: str, index: int) -> int:
        """Act on the token at `index`, and return where to go on."""
        innermost = self.open[-1].kind if self.open else None
        if innermost and (token == innermost.closer or innermost is _INLINE_CODE):
            return self._close(index + len(innermost.closer))
        if kind := _OPENERS.get(token):
            return self._open(kind, index, index + len(token))
        if token == "\n":
            self._break_line(index)
        elif token != ">" or not self.at_line_start:
            raise syntax_error(f"Character '{token}' is reserved and must be escaped with the preceding '\\'")
        elif not self.in_quote:
            self.in_quote = True
            self._open(_QUOTE, index, index + 1)
        return index + 1

    def _open(self, kind: _Kind, index: int, after: int) -> int:
        language = None
        if kind.type == "pre":
            language, after = read_fence_head(self.source, after)
        self.open.append(_Open(kind, index, self.length, len(self.pieces), language))
        return after

    def _close(self, after: int) -> int:
        opened = self.open.pop()
        length = self.length - opened.offset
        entity: Entity | None
        if opened.kind is _LINK:
            url, after = self._read_target(after)
            if url is None and len(self.open) < MAX_SELF_LINK_DEPTH:
                url = "".join(self.pieces[opened.first_piece :])
            entity = link_entity(url or "", opened.offset, length)
        elif opened.kind is _EMOJI_OR_TIME:
            url, after = self._read_target(after)
            entity = _emoji_or_time(url, opened.offset, length)
        else:
            entity = Entity(opened.kind.type, opened.offset, length, language=opened.language)
        if entity and length:
            self.entities.append(entity)
        return after

    def _read_target(self, index: int) -> tuple[str | None, int]:
        target = _TARGET.match(self.source, index)
        if not target:
            return None, index
        if not target[2]:
            raise syntax_error(f"Can't find end of a URL at {byte_offset(self.source, index + 1)}")
        return _unescape(target[1]), target.end()

    def _break_line(self, index: int) -> None:
        if self.in_quote and not self.source.startswith(">", index + 1):
            self._close_quote(index, "\n")
        else:
            self._add("\n")
        self.at_line_start = True

    def _close_quote(self, index: int, line_break: str) -> None:
        """End the quote at `index`. A last `||` on its line makes it expandable."""
        innermost = self.open[-1]
        after_return = bool(line_break and self.pieces) and self.pieces[-1].endswith("\r")
        distances = (2, 3) if after_return else (2,)
        expandable = innermost.kind is _SPOILER and index - innermost.source_index in distances
        if expandable:
            self.open.pop()
        if self.open[-1].kind is not _QUOTE:
            raise self._unclosed()
        offset = self.open.pop().offset
        self.in_quote = False
        self._add(line_break)
        if length := self.length - offset:
            self.entities.append(
                Entity("expandable_blockquote" if expandable else "blockquote", offset, length)
            )

    def _unclosed(self) -> Exception:
        opened = self.open[-1]
        name = "PreCode" if opened.language else opened.kind.name
        return syntax_error(
            f"Can't find end of {name} entity at {byte_offset(self.source, opened.source_index)}"
        )


def _ends_with_escaped_line_break(run: str) -> bool:
    before = run[: run.rindex("\n")]
    return (len(before) - len(before.rstrip("\\"))) % 2 == 1


def _emoji_or_time(url: str | None, offset: int, length: int) -> Entity:
    if url is None:
        raise syntax_error("The entity must contain a tg://emoji or tg://time URL")
    if emoji_id := linked_emoji_id(url):
        return Entity("custom_emoji", offset, length, custom_emoji_id=emoji_id)
    if time := linked_time(url):
        return Entity("date_time", offset, length, unix_time=time[0], date_time_format=time[1])
    raise syntax_error("Invalid tg://emoji or tg://time URL specified")
