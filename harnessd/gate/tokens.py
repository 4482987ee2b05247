"""Parses a script with tree-sitter-bash, and gives its tokens in the order in which bash meets them.

The grammar and bash disagree in corners: where a word, a line, a comment or a here-document ends. So each
byte of the script must belong to a token or be a blank, and each token is checked against bash's own rule.
"""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec
import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from harnessd.gate import heredocs
from harnessd.gate.words import Forbidden, Nested, Unreadable, end_of_arithmetic, refuse_substitution

MAX_BYTES = 65_536
# The grammar needs quadratic memory to recover from an error in a pipeline.
MAX_PIPES = 1000
MAX_TOKENS = 10_000

Kind = Literal["word", "operator", "redirect", "expression", "expanding", "unreadable"]


class Token(msgspec.Struct):
    """`expression` is `[[ ]]` or `(( ))`, and `expanding` marks a here-document with variables in it.

    The source of an `unreadable` token says what could not be read. The tokens after it are a best guess.
    """

    kind: Kind
    source: str


_LANGUAGE = Language(tree_sitter_bash.language())
_CHUNK_BYTES = 256
_TOO_COMPLEX = "a command this tangled"
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_UNSPLIT = frozenset(("string", "translated_string", "expansion", "arithmetic_expansion"))
_OPERATOR = re.compile(r"(?P<redirect>&>>?|<<[<-]?|<[&>]?|>[>&|]?)|;;?&|;;|&&|\|[|&]?|[;&()]")
_DESCRIPTOR = re.compile(r"[0-9]+|\{.*\}")
_SPLIT_OPERATOR = re.compile(r"(?:\\\n)++[<>&|;(-]")
_CLOSING_DASH = re.compile(r"(?:[ \t]|\\\n)*+-")
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_EQUALS = re.compile(r"(?<= )==+")
_NOT_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
_END_OF_TEST = re.compile(r"[ \t\n)]\]\]")


def check_size(script: str) -> None:
    if len(script) > MAX_BYTES or len(script.encode(errors="replace")) > MAX_BYTES:
        raise Forbidden(f"a command of more than {MAX_BYTES} bytes")
    if re.search("[\0\ud800-\udfff]", script):
        raise Forbidden("a command that is not text")


def tokens_of(script: str) -> Iterator[Token]:
    """Raises Forbidden for a substitution, and for a size that no mode accepts."""
    plain, bodies = heredocs.blank_out(script) if "<<" in script else (script, [])
    if plain.count("|") > MAX_PIPES:
        raise Forbidden(f"a command with more than {MAX_PIPES} | characters")
    root, tokenizer = _parse(plain), _Tokenizer(script)
    yield from tokenizer.tokens(_pieces(root))
    if root.has_error or tokenizer.bodies != bodies:
        yield Token("unreadable", "this syntax")


def _parse(script: str) -> Node:
    # To bash an escaped or non-ASCII character is a letter like any other; to the grammar, some are blanks.
    plain = _ESCAPE.sub(lambda found: found[0] if found[0][1] in "'\n" else "__", script)
    # The grammar lacks <> and misreads <<< and ==. Each is replaced by as many characters, to keep the offsets.
    plain = plain.replace("<>", ">>").replace("<<<", "<  ")
    plain = _EQUALS.sub(lambda found: "=".ljust(len(found[0])), plain)
    source = _NOT_PLAIN_ASCII.sub("_", plain).encode() + b"\n"
    reads_left = 500 + 16 * len(source) // _CHUNK_BYTES

    def read(offset: int, _: object) -> bytes:
        # The parser's error recovery can take quadratic time, so its input ends after too many reads.
        nonlocal reads_left
        reads_left -= 1
        return source[offset : offset + _CHUNK_BYTES] if reads_left > 0 else b""

    tree = Parser(_LANGUAGE).parse(read)
    if reads_left <= 0:
        raise Forbidden(_TOO_COMPLEX)
    return tree.root_node


def _pieces(root: Node) -> list[tuple[str, int, int]]:
    """The type and extent of each leaf, with quoted strings and expressions left whole."""
    pieces: list[tuple[str, int, int]] = []
    stack = root.children[::-1]
    while stack:
        node = stack.pop()
        kind = node.type
        if kind in _SUBSTITUTIONS and not node.has_error:
            raise Nested(kind.replace("_", " "))
        children = [] if kind in _UNSPLIT else node.children
        if children:
            stack += reversed(children)
        elif node.end_byte > node.start_byte:
            pieces.append((kind, node.start_byte, node.end_byte))
        if len(pieces) > MAX_TOKENS:
            raise Forbidden(f"a command of more than {MAX_TOKENS} tokens")
    return pieces


class _Tokenizer:
    def __init__(self, script: str) -> None:
        self._script = script
        self._position = 0
        self._word = ""
        self._failed_expressions = 0
        self._heredoc_operator = ""
        self._heredocs: list[tuple[str, str]] = []
        self.bodies: list[heredocs.Span] = []

    def tokens(self, pieces: list[tuple[str, int, int]]) -> Iterator[Token]:
        size = len(self._script)
        for kind, start, end in (*pieces, ("end", size, size)):
            try:
                yield from self._advance(kind, min(start, size), min(end, size))
            except Unreadable as error:
                yield Token("unreadable", str(error))
                self._position, self._word = max(self._position, end), ""
        yield from self._end_word()
        if self._heredocs:
            yield Token("unreadable", "a here-document with no end")

    def _advance(self, kind: str, start: int, end: int) -> Iterator[Token]:
        yield from self._blanks(start)
        # A leaf can start with the newline before it.
        yield from self._blanks(end, only_leading=True)
        if self._position < end:
            if self._script[start : self._position].strip(" \t\n\\-"):
                raise Unreadable(f"the text near {self._script[start : start + 12]}")
            yield from self._piece(kind, end)

    def _blanks(self, end: int, only_leading: bool = False) -> Iterator[Token]:
        script = self._script
        while self._position < end:
            if script.startswith("\\\n", self._position):
                self._word += "\\\n" if self._word else ""
                self._position += 2
            elif script[self._position] in " \t\n":
                yield from self._end_word()
                self._position += 1
                if script[self._position - 1] == "\n":
                    yield from self._heredoc_bodies()
                    yield Token("operator", "\n")
            elif only_leading:
                return
            else:
                # The grammar drops a few characters, such as a lone dash.
                self._extend_word(self._position + 1)

    def _piece(self, kind: str, end: int) -> Iterator[Token]:
        script, start = self._script, self._position
        if script[start] == "#" and not self._word:
            newline = script.find("\n", start)
            self._position = len(script) if newline < 0 else newline
        elif kind == "comment" or kind.startswith("heredoc"):
            raise Unreadable(f"the text near {script[start : start + 12]}")
        elif kind == "((" or (kind == "[[" and not self._word and script[end : end + 1].isspace()):
            yield from self._end_word()
            yield self._expression()
        elif operator := _OPERATOR.match(script, start):
            yield from self._operator(operator)
        else:
            self._extend_word(end)

    def _extend_word(self, end: int) -> None:
        if not self._word and self._script[self._position] == "#":
            raise Unreadable("a comment")
        self._word += self._script[self._position : end]
        self._position = end

    def _end_word(self) -> Iterator[Token]:
        word, self._word = self._word, ""
        if word:
            if self._heredoc_operator:
                self._heredocs.append((self._heredoc_operator, word))
                self._heredoc_operator = ""
            yield Token("word", word)

    def _operator(self, found: re.Match[str]) -> Iterator[Token]:
        text, descriptor = found[0], ""
        if text[0] in "<>" and _DESCRIPTOR.fullmatch(bare := self._word.replace("\\\n", "")):
            descriptor, self._word = bare, ""
        yield from self._end_word()
        self._position = found.end()
        if _SPLIT_OPERATOR.match(self._script, self._position):
            yield Token("unreadable", "an operator split over two lines")
        self._heredoc_operator = text if text in ("<<", "<<-") else ""
        yield Token("redirect" if found["redirect"] else "operator", descriptor + text)
        if text in ("<&", ">&") and (closing := _CLOSING_DASH.match(self._script, self._position)):
            # Bash reads the dash in `>&-` as a word of its own, whatever follows it.
            self._position = closing.end()
            yield Token("word", "-")

    def _expression(self) -> Token:
        script, start = self._script, self._position
        self._failed_expressions += 1
        if self._failed_expressions > 3:  # each failure may have scanned all the rest of the script
            raise Forbidden(_TOO_COMPLEX)
        if script.startswith("((", start):
            self._position = end_of_arithmetic(script, start)
        elif closing := _END_OF_TEST.search(script, start):
            self._position = closing.end()
            _check_test(script[start : self._position])
        else:
            raise Unreadable("a [[ with no end")
        self._failed_expressions -= 1
        return Token("expression", script[start : self._position])

    def _heredoc_bodies(self) -> Iterator[Token]:
        pending, self._heredocs = self._heredocs, []
        for operator, source in pending:
            start = self._position
            body, self._position = heredocs.read_body(self._script, start, operator, source)
            self.bodies.append((start, self._position))
            if body is None:
                raise Unreadable("a here-document with no end")
            if text := heredocs.expanding_text(body, source):
                yield Token("expanding", text)


def _check_test(source: str) -> None:
    """Make sure that bash ends the `[[` where we did, and runs nothing inside it."""
    refuse_substitution(source.replace("\\\n", ""))
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+\"""", "_", source)
    if re.search(r"""['"\n;]|\s#|\$_""", unquoted) or "@P" in source:
        raise Unreadable("the test in [[ ]]")
