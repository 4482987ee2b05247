"""Lifts command and process substitutions out of a script, so that each can be judged as a script of its own.

Each leaves a variable in its place, since its output is as unknown as a variable's value. This scanner only
guesses. The reader of the script confirms that bash would expand each of those variables, it still refuses any
substitution that was missed, and a script that was cut short does not parse.
"""

import re

from harnessd.gate import heredocs
from harnessd.gate.words import Forbidden, Unreadable, read_word

MARK = re.compile(r"\$\{__lifted_([0-9]+)\}")
_MAX_DEPTH = 8
_MAX_SUBSTITUTIONS = 200
_EXPANDING = r"""(?P<escape>\\.) | (?P<arithmetic>\$\(\() | (?P<open>\$\() | `(?P<ticks>(?:[^`\\]|\\.)*+)`"""
_IN_BODY = re.compile(_EXPANDING, re.VERBOSE | re.DOTALL)
_IN_QUOTES = re.compile(rf"""{_EXPANDING} | (?P<end>")""", re.VERBOSE | re.DOTALL)
_IN_SCRIPT = re.compile(
    rf"""{_EXPANDING} | (?P<process>[<>]\() | (?P<quote>") | \$'(?:[^'\\]|\\.)*+' | '[^']*' | <<<
    | (?P<heredoc><<-?)[ \t]*(?P<delimiter>{heredocs.DELIMITER.pattern}) | (?<![^\s;&|(])\#[^\n]*
    | (?<![^\s;&|(])(?P<keyword>case(?=[ \t]+\S+[ \t]+in\s)|esac(?![^\s;&|)])) | [()\n]""",
    re.VERBOSE | re.DOTALL,
)


def lift(script: str) -> tuple[str, list[str]]:
    """The script with a numbered variable for each outermost substitution, and the scripts that those run."""
    if "__lifted_" in script:
        raise Unreadable("a variable named __lifted_")
    scanner = _Scanner(script)
    scanner.script(0, depth=0)
    parts, position = [], 0
    for number, (start, end, _) in enumerate(scanner.found):
        variable = f"${{__lifted_{number}}}"
        # A process substitution becomes a stream's name, which no shell may be given as its script.
        parts += [script[position:start], f'"{variable}"/dev/fd/63' if script[start] in "<>" else variable]
        position = end
    return "".join((*parts, script[position:])), [inner for _, _, inner in scanner.found]


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self.found: list[tuple[int, int, str]] = []

    def script(self, position: int, depth: int) -> int:
        """Scan to the end, or within a substitution to just past its closing parenthesis."""
        if depth > _MAX_DEPTH:
            raise Forbidden(f"a command nested more than {_MAX_DEPTH} deep")
        opened: list[str] = []  # parentheses, and each `case`, whose patterns end in a parenthesis
        pending: list[re.Match[str]] = []
        while found := _IN_SCRIPT.search(self._text, position):
            position = self._expansion(found, depth)
            if found["quote"]:
                position = self._quoted(position, depth)
            elif found["heredoc"] and "$((" not in opened:
                pending.append(found)
            elif found["arithmetic"] or found[0] in ("(", "case"):
                opened += ["$((", "("] if found["arithmetic"] else [found[0]]
            elif found[0] == ")" and not opened and depth:
                return position
            elif found[0] in (")", "esac") and opened and (opened[-1] == "case") == (found[0] == "esac"):
                opened.pop()
            while pending and found[0] == "\n":
                position = self._body(pending.pop(0), position, depth)
        if depth:
            raise Unreadable("a substitution with no end")
        return position

    def _quoted(self, position: int, depth: int) -> int:
        while found := _IN_QUOTES.search(self._text, position):
            position = self._expansion(found, depth, escapes='$`\\"')
            if found["end"]:
                break
        return position

    def _body(self, opening: re.Match[str], start: int, depth: int) -> int:
        source = opening["delimiter"]
        end, after = heredocs.find_end(self._text, start, opening["heredoc"], source)
        name = read_word(source).text
        # Within a substitution, bash also ends the body at a line like `END)`.
        if depth and re.search(rf"^\t*{re.escape(name)}.*\)", self._text[start:end], re.MULTILINE):
            raise Unreadable("a here-document that ends on the line of a )")
        while name == source and (found := _IN_BODY.search(self._text, start, end)):
            start = self._expansion(found, depth)
            if start > end:
                raise Unreadable("a substitution that runs past its here-document")
        return after

    def _expansion(self, found: re.Match[str], depth: int, escapes: str = "$`\\") -> int:
        """Note the substitution that starts here, if one does, and give the position after it."""
        if found.lastgroup == "ticks":
            end = found.end()
            inner = re.sub(r"\\(.)", lambda pair: pair[1] if pair[1] in escapes else pair[0], found["ticks"])
        elif found.lastgroup in ("open", "process"):
            end = self.script(found.end(), depth + 1)
            inner = self._text[found.end() : end - 1]
        else:
            return found.end()
        if not depth:
            self.found.append((found.start(), end, inner))
        if len(self.found) > _MAX_SUBSTITUTIONS:
            raise Forbidden(f"a command with more than {_MAX_SUBSTITUTIONS} substitutions")
        return end
