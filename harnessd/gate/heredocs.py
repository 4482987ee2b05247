"""Where here-documents end, and what bash expands in them."""

import re

from harnessd.gate.words import Unreadable, end_of_arithmetic, read_word, refuse_substitution

Span = tuple[int, int]

DELIMITER = re.compile(r"""\\?[\w.-]+|'[^'\n]+'|"[\w .-]+\"""")
_SYNTAX = re.compile(
    rf"""(?P<operator><<-?)[ \t]*(?P<delimiter>{DELIMITER.pattern}) | <<< | \n | \\. | (?<![^\s;&|(])\#[^\n]*
    | \$'(?:[^'\\]|\\.)*+'? | '[^']*'? | "(?:[^"\\]|\\.)*+"? | \(\((?:[^()]|\([^()]*+\))*+""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPED = re.compile(r"\\.", re.DOTALL)


def blank_out(script: str) -> tuple[str, list[Span]]:
    """The script with each here-document made a plain `<` redirect, and where the bodies were.

    The grammar ends a body at any line that starts like the delimiter, and fails on much that may follow
    `<<` on its line. This only guesses which `<<` are operators: the tokenizer must find the same bodies.
    """
    plain = list(script)
    bodies: list[Span] = []
    pending: list[re.Match[str]] = []
    position = 0
    while found := _SYNTAX.search(script, position):
        position = found.end()
        if found["operator"]:
            pending.append(found)
            plain[found.start() : found.end("operator")] = "<".ljust(len(found["operator"]))
        while pending and found[0] == "\n":
            opening, start = pending.pop(0), position
            position = find_end(script, start, opening["operator"], opening["delimiter"])[1]
            bodies.append((start, position))
            plain[start:position] = " " * (position - start)
    return "".join(plain), bodies


def read_body(script: str, start: int, operator: str, source: str) -> tuple[str | None, int]:
    """The body that begins at `start`, or None if it has no end, and where the script goes on."""
    if not DELIMITER.fullmatch(source):
        raise Unreadable(f"the here-document's delimiter {source}")
    end, after = find_end(script, start, operator, source)
    return script[start:end] if end < after else None, after


def expanding_text(body: str, source: str) -> str:
    """The body less its escapes, if bash fills in variables. Raises if it may run something, or end elsewhere."""
    if read_word(source).text != source:
        return ""
    joined = _ESCAPED.sub(lambda found: "" if found[0] == "\\\n" else "__", body)
    refuse_substitution(joined.replace("<", "_").replace(">", "_"))
    # Bash joins continued lines before it looks for the delimiter.
    lines = [line.lstrip("\t") for line in joined.split("\n")]
    if ("\\\n" in body and (source in lines or body.endswith("\\\n"))) or "@P}" in joined:
        raise Unreadable("the body of a here-document")
    position = 0
    while (position := joined.find("$((", position)) >= 0:
        position = end_of_arithmetic(joined, position + 1)
    return joined if re.search(r"\$[\w{(\[@*#?$!-]", joined) else ""


def find_end(script: str, start: int, operator: str, source: str) -> Span:
    """The line that ends the body, or else the end of the script."""
    indent = r"\t*+" if operator == "<<-" else ""
    line = re.compile(rf"^{indent}{re.escape(read_word(source).text)}$\n?", re.MULTILINE)
    found = line.search(script, start)
    return found.span() if found else (len(script), len(script))
