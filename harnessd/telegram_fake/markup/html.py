"""parse_mode=HTML."""

import re

import msgspec

from .entity import Entity, Formatted
from .links import is_normal_link
from .parsing import MAX_SELF_LINK_DEPTH, assemble, byte_offset, link_entity, syntax_error
from .scalars import ascii_lower, date_format, exact_integer, is_unicode, leading_integer

_STYLE_TAGS = {
    "b": "bold",
    "strong": "bold",
    "i": "italic",
    "em": "italic",
    "u": "underline",
    "ins": "underline",
    "s": "strikethrough",
    "strike": "strikethrough",
    "del": "strikethrough",
    "tg-spoiler": "spoiler",
    "span": "spoiler",
}
_TAGS = {*_STYLE_TAGS, "a", "code", "pre", "blockquote", "tg-emoji", "tg-time"}
_CLASS_PREFIXES = {"code": "language-", "span": "tg-"}
_NAMED_CHARACTERS = {"lt": "<", "gt": ">", "amp": "&", "quot": '"'}

# Telegram's parser takes a NUL inside a tag for the end of the input, so the source is given one
# at its end, and no pattern here passes over it.
_TAG = re.compile(r"<(/?)([^ \t\r\n\0\v>]*)[ \t\r\n\v]*(>?)")
# Text, and then a tag. Most elements hold only text and have at most an href, and those are matched whole,
# which reads them twice as fast as tag by tag.
_TEXT_THEN_TAG = re.compile(r'([^<]*+)(?:<([a-z]++)(?: href="([^"\0]*+)")?+>([^<]++)</\2>|(?=<))')
# The entity of each such element that depends on neither an attribute nor its neighbours.
_SIMPLE_TYPES = {name: kind for name, kind in _STYLE_TAGS.items() if name != "span"}
_SIMPLE_TYPES |= {"code": "code", "pre": "pre", "blockquote": "blockquote"}
_ATTRIBUTE = re.compile(
    r"""(?P<name>[^ \t\r\n\0\v=>/"']*) [ \t\r\n\v]*
        (?: = [ \t\r\n\v]* (?P<value> "[^"\0]*"? | '[^'\0]*'? | [a-zA-Z0-9.-]* ) [ \t\r\n\v]* )?""",
    re.VERBOSE,
)
_REFERENCE = re.compile(
    r"&(?:(lt|gt|amp|quot)(?![a-zA-Z])|#([0-9]{1,7})(?![0-9])|#[xX]([0-9a-fA-F]{1,6})(?![0-9a-fA-F]));?"
)

_Attributes = dict[str, str]
_NO_ATTRIBUTES: _Attributes = {}


def parse_html(source: str) -> Formatted:
    return _Parser(source + "\0").parse()


def _unescape(text: str) -> str:
    return _REFERENCE.sub(_referenced_character, text) if "&" in text else text


def _referenced_character(reference: re.Match[str]) -> str:
    name, decimal, hexadecimal = reference.groups()
    if name:
        return _NAMED_CHARACTERS[name]
    code = int(decimal) if decimal else int(hexadecimal, 16)
    return chr(code) if 0 < code < 0x10FFFF else reference[0]


class _Parser(msgspec.Struct, gc=False):
    source: str
    pieces: list[str] = []
    length: int = 0
    entities: list[Entity] = []
    # Name, attributes, offset, and index into `pieces`.
    open_tags: list[tuple[str, _Attributes, int, int]] = []
    code_language: str = ""  # of the last code entity, in case a <pre> closes round it

    def parse(self) -> Formatted:
        source, pieces, entities, index, length = self.source, self.pieces, self.entities, 0, 0
        has_references, is_flat, is_tidy, match = "&" in source, True, True, _TEXT_THEN_TAG.match
        while found := match(source, index):
            before, name, href, inner = found.groups("")
            if has_references:
                before, href, inner = _unescape(before), _unescape(href), _unescape(inner)
            offset, size = length + len(before), len(inner)
            if name in _SIMPLE_TYPES:
                entities.append(Entity(_SIMPLE_TYPES[name], offset, size))
                if not is_flat and name == "code":
                    self.code_language = ""
            elif name == "a" and is_normal_link(href):
                entities.append(Entity("text_link", offset, size, href))
            else:
                pieces.append(before)
                self.length = length = offset
                is_flat, tag = False, _TAG.match(source, found.end(1))
                assert tag
                index = self._end_tag(tag) if tag[1] else self._start_tag(tag)
                continue
            if not before and index:
                is_tidy = False  # it touches the last element
            pieces += before, inner
            length, index = offset + size, found.end()
        if self.open_tags:
            raise syntax_error(f'Can\'t find end tag corresponding to start tag "{self.open_tags[-1][0]}"')
        pieces.append(_unescape(source[index:-1]) if has_references else source[index:-1])
        result = assemble(pieces, entities, is_flat)
        result.is_tidy = is_flat and is_tidy
        if has_references and not is_unicode(result.text):
            raise syntax_error(
                "Text contains invalid Unicode characters after decoding HTML entities, "
                "check for unmatched surrogate code units"
            )
        return result

    def _error(self, reason: str, index: int, detail: str = "") -> Exception:
        return syntax_error(f"{reason} at {byte_offset(self.source, index)}{detail}")

    def _start_tag(self, tag: re.Match[str]) -> int:
        _, name, is_complete = tag.groups()
        if not is_complete and self.source[tag.end(2)] == "\0":
            raise self._error("Unclosed start tag", tag.start())
        if name not in _TAGS and (name := ascii_lower(name)) not in _TAGS:
            raise self._error(f'Unsupported start tag "{name}"', tag.start())
        attributes, end = (_NO_ATTRIBUTES, tag.end()) if is_complete else self._attributes(name, tag)
        if name == "span" and attributes.get("class") != "spoiler":
            raise self._error('Tag "span" must have class "tg-spoiler"', tag.start())
        self.open_tags.append((name, attributes, self.length, len(self.pieces)))
        return end

    def _attributes(self, tag_name: str, tag: re.Match[str]) -> tuple[_Attributes, int]:
        """The tag's attributes, of which the last of each name counts, and the index after it."""
        attributes: _Attributes = {}
        index = tag.end()
        while self.source[index] != ">":
            attribute = _ATTRIBUTE.match(self.source, index)
            assert attribute
            name, value = attribute["name"], self._value(attribute, tag_name, tag.start())
            if name == "class":
                prefix = _CLASS_PREFIXES.get(tag_name, "")
                if value is not None and value.startswith(prefix):
                    attributes[name] = value.removeprefix(prefix)
            elif value is not None or name == "expandable":
                attributes[name] = value or ""
            index = attribute.end()
        return attributes, index + 1

    def _value(self, attribute: re.Match[str], tag_name: str, tag_start: int) -> str | None:
        name, value = attribute.groups()
        if not name:
            raise self._error(f'Empty attribute name in the tag "{tag_name}"', tag_start)
        if not value and self.source[attribute.end()] == "\0":
            raise self._error(f'Unclosed start tag "{tag_name}"', tag_start)
        if value is None:
            return None
        following = self.source[attribute.end("value")]
        if following == "\0":
            raise self._error("Unclosed start tag", tag_start)
        if value.startswith(("'", '"')):
            return _unescape(value[1:-1])
        if following not in " \t\r\n\v>":
            raise self._error("Unexpected end of name token", attribute.start("value"))
        return ascii_lower(value)

    def _end_tag(self, tag: re.Match[str]) -> int:
        if not self.open_tags:
            raise self._error("Unexpected end tag", tag.start())
        _, found, is_complete = tag.groups()
        if not is_complete:
            raise self._error("Unclosed end tag", tag.start())
        name, attributes, offset, first_piece = self.open_tags.pop()
        if found != name and (found := ascii_lower(found)) not in ("", name):
            raise self._error("Unmatched end tag", tag.start(), f', expected "</{name}>", found "</{found}>"')
        if self.length > offset:
            self._close(name, attributes, offset, first_piece)
        return tag.end()

    def _close(self, tag_name: str, attributes: _Attributes, offset: int, first_piece: int) -> None:
        length = self.length - offset
        entity: Entity | None
        if tag_name in _STYLE_TAGS:
            entity = Entity(_STYLE_TAGS[tag_name], offset, length)
        elif tag_name == "a":
            url = attributes.get("href", "")
            if not url and len(self.open_tags) < MAX_SELF_LINK_DEPTH:
                url = "".join(self.pieces[first_piece:])
            entity = link_entity(url, offset, length)
        elif tag_name in ("code", "pre"):
            entity = self._code(tag_name, attributes, offset, length)
        elif tag_name == "blockquote":
            entity = Entity(
                "expandable_blockquote" if "expandable" in attributes else tag_name, offset, length
            )
        else:
            entity = (_custom_emoji if tag_name == "tg-emoji" else _date_time)(attributes, offset, length)
        if entity:
            self.entities.append(entity)

    def _code(self, kind: str, attributes: _Attributes, offset: int, length: int) -> Entity | None:
        """A <pre> and a <code> with a language over the same text, in either order, are one block."""
        if kind == "code":
            self.code_language = attributes.get("class", "")
        partner = "pre" if kind == "code" else "code"
        if self.code_language and self.entities[-1:] == [Entity(partner, offset, length)]:
            self.entities[-1] = Entity("pre", offset, length, language=self.code_language)
            return None
        return Entity(kind, offset, length)


def _custom_emoji(attributes: _Attributes, offset: int, length: int) -> Entity:
    emoji_id = attributes.get("emoji-id", "")
    if not exact_integer(emoji_id, 64):
        raise syntax_error("Invalid custom emoji identifier specified")
    return Entity("custom_emoji", offset, length, custom_emoji_id=emoji_id)


def _date_time(attributes: _Attributes, offset: int, length: int) -> Entity | None:
    letters = date_format(attributes.get("format", ""))
    if letters is None:
        raise syntax_error("Invalid date format used")
    unix_time = leading_integer(attributes.get("unix", ""), 32)
    if unix_time <= 0:
        return None
    return Entity("date_time", offset, length, unix_time=unix_time, date_time_format=letters)
