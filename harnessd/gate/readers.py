"""The arguments with which a program that otherwise only reads will write a file or run another program."""

import getopt
import re
from collections.abc import Iterator

from harnessd.gate.programs import name_of
from harnessd.gate.words import Word

_GIT = r"--(?:output(?!-)|ext-diff|textc|show-signature|help|no-list?$|no-li?$)"
_UNSAFE_OPTIONS = {
    "file": re.compile(r"--(?:co|un)|-[A-Za-z]*[CzZ]"),
    # What -exec runs is judged as a command of its own.
    "find": re.compile(r"-(?:delete|fls|fprint0?|fprintf)$"),
    "git": re.compile(_GIT),
    "git grep": re.compile(rf"{_GIT}|--op|-\w*O"),
    "rg": re.compile(r"--(?:pre(?:=|$)|hostname-bin|search-zip)|-(?:(?![egtT])[A-Za-z0-9.])*z"),
    "sort": re.compile(r"--(?:o|co|t)|-[A-Za-z]*[oT]"),
    "tree": re.compile(r"-[A-Za-z]*[oR]"),
    **dict.fromkeys(("test", "["), re.compile(r"-v")),
}
# printf's -v option and its %n format both set a variable, which could be PATH.
_PRINTF_SETTING = re.compile(r"\A-v|%[^A-Za-z%]*+[hjlLtz]*+n")


def _sed_pattern(delimiter: str) -> str:
    # Versions of sed disagree on a delimiter within brackets, so this does not match one.
    return rf"(?:[^{delimiter}\\\[\n]|\\.|\[(?:\[:\w+:\]|[^{delimiter}\[\]\n^\\]|\^(?!\])|\\[nt])++\])*+"


_SED_ADDRESS = rf"(?:[0-9]+(?:~[0-9]+)?|\$|/{_sed_pattern('/')}/I?)"
_SED_REPLACE = "|".join(
    rf"s[{mark}]{_sed_pattern(mark)}[{mark}](?:[^{mark}\\\n]|\\.)*+[{mark}][gpI0-9]*" for mark in "/|#,"
)
_SED_LINES = rf"{_SED_ADDRESS}(?:,\+?{_SED_ADDRESS})?"
_SED_COMMAND = rf"(?:[pdq=]|{_SED_REPLACE})(?= *+(?:[;\n}}]|\Z))"
_SED_PRINTING = re.compile(rf"(?:[ \n;}}]|(?:{_SED_LINES})? *+!?(?:\{{|{_SED_COMMAND}))*+")


def unsafe_arguments(words: list[Word]) -> Iterator[str]:
    """The arguments that make a reading program do more than read, or that may expand to one."""
    name, arguments = name_of(words[0]), words[1:]
    if name == "sed":
        yield from _sed(arguments)
    elif name == "printf":
        yield from (word.text for word in arguments if not word.known or _PRINTF_SETTING.search(word.text))
    elif name == "uniq":
        yield from _uniq(arguments)
    elif unsafe := _UNSAFE_OPTIONS.get("git grep" if name == "git" and Word("grep") in arguments else name):
        options_ended = False
        for word in arguments:
            if (_may_be_option(word) and not options_ended) or unsafe.match(word.text):
                yield word.text
            options_ended = options_ended or (word.text == "--" and name != "find")


def _may_be_option(word: Word) -> bool:
    return not word.known and word.prefix[:1] in ("", "-")


def _sed(arguments: list[Word]) -> list[str]:
    """A sed script can write files and run programs, so only those that pick lines and replace text pass."""
    texts = [word.text for word in arguments]
    if in_place := [text for text in texts if text.startswith(("-i", "--in-place"))]:
        return in_place
    try:
        options, operands = getopt.gnu_getopt(texts, "nErsuze:", ["quiet", "regexp-extended"])
    except getopt.GetoptError as error:
        return [next((text for text in texts if text.startswith("-") and error.opt in text), error.opt)]
    scripts = [value for option, value in options if option == "-e"] or operands[:1]
    unknown = (w.text for w in arguments if _may_be_option(w) or (not w.known and w.text in scripts))
    return [*unknown, *(script for script in scripts if not _SED_PRINTING.fullmatch(script))]


def _uniq(arguments: list[Word]) -> list[str]:
    """uniq writes its output to its second operand, if there is one."""
    texts = [word.text for word in arguments]
    try:
        operands = getopt.getopt(texts, "cdDiuzf:s:w:", ["count", "repeated", "unique", "ignore-case"])[1]
    except getopt.GetoptError:
        return texts
    return [*operands[1:], *(word.text for word in arguments if not word.known)]
