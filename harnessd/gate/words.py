"""Quote removal: what one shell word will be when bash runs it, as far as that can be known."""

import re
from typing import Literal

import msgspec

# literal: exactly its text. pattern: a glob or braces, any number of words. variable: one unknown word.
# fields: an unquoted variable, any number of unknown words.
Kind = Literal["literal", "pattern", "variable", "fields"]


class Word(msgspec.Struct, frozen=True):
    text: str  # without quotes; expansions stay as written
    kind: Kind = "literal"
    prefix: str = ""  # for a word that is not literal: the known text before its first expansion
    expansions: tuple[str, ...] = ()

    @property
    def known(self) -> bool:
        return self.kind == "literal"


class Unreadable(Exception):
    """There is no telling what bash would make of this text."""


class Forbidden(Exception):
    """The text holds a construct that is denied outright."""


class Nested(Forbidden):
    """A substitution or a subshell, which only auto mode runs."""


_SUBSTITUTION = re.compile(r"`|\$\((?!\()|[<>]\(|\$\{[\s|]")
_PIECE = re.compile(
    r"""(?P<plain>[^ \t\n|&;()<>'"\\$`]+) | \\(?P<escaped>.) | '(?P<single>[^']*)'
    | \$'(?P<ansi>(?:[^'\\]|\\.)*+)' | (?P<quote>\$?")""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_PIECE = re.compile(r'(?P<text>[^"\\$`]+|\\(?![$`"\\\n]))|\\(?P<escaped>.)|(?P<quote>")', re.DOTALL)
_IN_BRACES = r"""[^{}'"`\\$()]|\\.|\$\w|\$\{\w+\}"""
_BRACED = rf"""\{{(?:{_IN_BRACES}|"(?:{_IN_BRACES})*+"|'[\w ./,:-]*'|\$(?=\}}))++\}}"""
_PARAMETER = re.compile(rf"\$(?:[A-Za-z_]\w*|[0-9@*#?$!-]|{_BRACED})", re.ASCII)
_ARITHMETIC = re.compile(r"[\w \t\n+\-*/%<>=!&|^~?:,;.()\[\]@]|\$\{#?[\w\[\]@*]+\}|\$[\w#?$]|(?<=\d)#")
_ANSI_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]{1,2})|([0-7]{1,3})|(.))", re.DOTALL)
_ANSI_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))
_GLOB = re.compile(r"[*?\[{]")


def read_word(source: str) -> Word:
    """Raises Unreadable unless `source` is exactly one word."""
    return _Reader(source).read()


def refuse_substitution(source: str) -> None:
    if found := _SUBSTITUTION.search(source):
        raise Nested("process substitution" if found[0][0] in "<>" else "command substitution")


def end_of_arithmetic(source: str, start: int) -> int:
    """Where the `((` at `start` is closed."""
    depth, position = 0, start + 2
    while not (depth == 0 and source.startswith("))", position)):
        piece = _ARITHMETIC.match(source, position)
        if piece is None or depth < 0:
            refuse_substitution(source[position:])
            raise Unreadable("arithmetic that is more than numbers and names")
        depth += {"(": 1, ")": -1}.get(piece[0], 0)
        position = piece.end()
    return position + 2


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._position = 0
        self._quoted = False
        self._parts: list[str] = []
        self._kind: Kind = "literal"
        self._prefix = ""
        self._expansions: list[str] = []
        # Braces expand only round a comma or a range, so `{}` and `HEAD@{1}` stay as they are.
        self._braces_expand = "," in source or ".." in source or "\\\n" in source

    def read(self) -> Word:
        if self._source.startswith("~") and "/" not in self._source:
            self._mark_unknown("pattern")
        while self._position < len(self._source):
            if piece := (_QUOTED_PIECE if self._quoted else _PIECE).match(self._source, self._position):
                self._position = piece.end()
                self._take(piece.lastgroup or "", piece[piece.lastgroup or 0])
            else:
                self._expansion()
        if self._quoted:
            raise Unreadable("an unfinished quote")
        return Word("".join(self._parts), self._kind, self._prefix, tuple(self._expansions))

    def _take(self, group: str, text: str) -> None:
        if group == "quote":
            self._quoted = not self._quoted
        elif group == "ansi":
            self._parts.append(_ANSI_ESCAPE.sub(self._ansi_character, text))
        elif group == "plain":
            self._plain(text)
        elif (group, text) != ("escaped", "\n"):
            self._parts.append(text)

    def _plain(self, text: str) -> None:
        globs = (found for found in _GLOB.finditer(text) if found[0] != "{" or self._braces_expand)
        if self._source not in ("[", "[[") and (glob := next(globs, None)):
            self._parts.append(text[: glob.start()])
            self._mark_unknown("pattern")
            text = text[glob.start() :]
        self._parts.append(text)

    def _ansi_character(self, escape: re.Match[str]) -> str:
        hexadecimal, octal, letter = escape.groups()
        if letter in _ANSI_LETTERS:
            return _ANSI_LETTERS[letter]
        if letter is None and 0 < (code := int(hexadecimal, 16) if hexadecimal else int(octal, 8)) < 0x80:
            return chr(code)
        self._mark_unknown("variable")
        return escape[0]

    def _expansion(self) -> None:
        source, start = self._source, self._position
        if source.startswith("$((", start):
            self._position = end_of_arithmetic(source, start + 1)
        elif parameter := _PARAMETER.match(source, start):
            self._position = parameter.end()
        elif source[start] == "$" and not source.startswith(("(", "{", "[", "\\\n"), start + 1):
            self._position += 1
            self._parts.append("$")
            return
        else:
            refuse_substitution(source[start:].replace("\\\n", ""))
            raise Unreadable(f"the word that has {source[start : start + 12]}")
        text = source[start : self._position]
        if "@P" in text:
            raise Unreadable("a prompt expansion, which runs what the variable holds")
        # Even in quotes, a whole array gives several words, and ${!name} may stand for one.
        is_one_word = self._quoted and "@" not in text and "${!" not in text
        self._mark_unknown("variable" if is_one_word else "fields")
        self._parts.append(text)
        self._expansions.append(text)

    def _mark_unknown(self, kind: Kind) -> None:
        if self._kind == "literal":
            self._kind, self._prefix = kind, "".join(self._parts)
        elif kind != self._kind:
            self._kind = "fields"
        if self._kind == "fields":
            self._prefix = ""
