"""What particular programs run: the commands and scripts among their arguments."""

import getopt
import re
from collections.abc import Iterator

import msgspec

from harnessd.gate.script import ASSIGNMENT, KEYWORDS, hides_code
from harnessd.gate.words import Unreadable, Word


class _Wrapper(msgspec.Struct, frozen=True):
    """A program that runs what follows its options, in getopt's notation, and its `operands`."""

    short: str = ""
    long: str = ""
    operands: int = 0


_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "chroot": _Wrapper("", "userspec= groups= skip-chdir", 1),
    "chrt": _Wrapper("abdfiorRv", "batch fifo idle other rr", 1),
    "command": _Wrapper("pvV"),
    "doas": _Wrapper("nu:"),
    "env": _Wrapper("i0vu:C:", "ignore-environment null unset= chdir="),
    "exec": _Wrapper("cla:"),
    "fakeroot": _Wrapper("u"),
    "flock": _Wrapper("sxenouFw:E:", "shared exclusive nonblock close timeout=", 1),
    "ionice": _Wrapper("tc:n:", "ignore class= classdata="),
    "ltrace": _Wrapper("cfo:e:"),
    "nice": _Wrapper("0123456789n:", "adjustment="),
    "nohup": _Wrapper(),
    "nsenter": _Wrapper("amuinpUt:"),
    "prlimit": _Wrapper(),
    "runuser": _Wrapper("u:"),
    "setpriv": _Wrapper("", "nnp no-new-privs"),
    "setsid": _Wrapper("cfw", "ctty fork wait"),
    "stdbuf": _Wrapper("i:o:e:", "input= output= error="),
    "strace": _Wrapper("cfqtTyo:e:s:"),
    "sudo": _Wrapper("EHnu:g:", "user= group= non-interactive"),
    "taskset": _Wrapper("ac", "cpu-list", 1),
    "time": _Wrapper("pvqf:", "portability verbose format="),
    "timeout": _Wrapper("vfpk:s:", "verbose foreground preserve-status kill-after= signal=", 1),
    "toybox": _Wrapper(),
    "unshare": _Wrapper("cfimnpruU"),
    "watch": _Wrapper("bcdegptn:", "interval= no-title"),
    "xargs": _Wrapper(
        "0ioprtxa:d:E:I:L:n:P:s:", "null verbose no-run-if-empty arg-file= delimiter= max-args= max-procs="
    ),
}
_MAX_WRAPPER_WORDS = 64
_SHELLS = frozenset(("bash", "rbash", "sh", "dash", "ash", "ksh", "mksh", "zsh"))
# These run text in ways that the gate does not follow.
_OPAQUE = KEYWORDS | {"alias", "enable", "fc", "compgen", "csh", "tcsh", "fish"}
_OPAQUE |= {"parallel", "script", "sg", "su"}
_OPAQUE_OPTION = {"hash": "p", "mapfile": "C", "readarray": "C", "jobs": "x"}
# Builtins that take variable names. Bash evaluates a subscript in a name, which can run a command.
_SETTERS = frozenset(("declare", "export", "let", "local", "read", "readonly", "typeset", "unset", "wait"))
_SETTERS_WITH_V = frozenset(("printf", "test", "["))
_BASH_ONLY = re.compile(r"\$'|\[\[|(?<!\$)\(\(|&>")
_STREAM = re.compile(r"(?:^|/)(?:stdin|fd/+[0-9]+)$")
# Through a reference to an array, a quoted variable gives several words.
_MAKES_A_REFERENCE = re.compile(r"-\w*n")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_NAME_AFTER_FOLDER = re.compile(r"/[\w.+-]+\Z")
_ANYTHING = Word("...", "fields")


def name_of(program: Word) -> str:
    return program.text.rpartition("/")[2]


def launched_by(words: list[Word]) -> list[list[Word] | str]:
    """The commands and scripts that this command runs in turn. Raises Unreadable if there is no telling."""
    program, arguments = words[0], words[1:]
    if not program.known and not _has_known_name(program):
        unquoted = program.kind == "fields" and _NAME_AFTER_FOLDER.search(program.text)
        advice = " (double quotes round it would do)" if unquoted else ""
        raise Unreadable(f"the program {program.text} is not known before it runs{advice}")
    name = name_of(program)
    if _is_opaque(name, arguments):
        raise Unreadable(f"the gate cannot tell what {name} would run")
    if name in _WRAPPERS or name.startswith(("ld-linux", "ld-musl", "ld.so")):
        return _wrapped(name, arguments)
    if name in _SHELLS:
        return _shell_script(name, arguments)
    if name == "find":
        return list(_find_commands(arguments))
    if name in ("eval", "trap"):
        arguments = arguments[1:] if arguments[:1] == [Word("--")] else arguments
        return [_script(name, arguments if name == "eval" else arguments[:1])]
    return []


def _has_known_name(program: Word) -> bool:
    """As in "$venv/bin/pytest". Deny rules go by the name, whatever the folder."""
    return program.kind == "variable" and bool(program.expansions and _NAME_AFTER_FOLDER.search(program.text))


def _is_opaque(name: str, arguments: list[Word]) -> bool:
    texts = [word.text for word in arguments]
    if name in ("declare", "local", "typeset") and any(map(_MAKES_A_REFERENCE.match, texts)):
        return True
    if name in _SETTERS or (name in _SETTERS_WITH_V and any(text.startswith("-v") for text in texts)):
        return any(hides_code(word) or hides_code(Word(f"={word.text}")) for word in arguments)
    if name in _OPAQUE_OPTION:
        return any(text.startswith("-") and _OPAQUE_OPTION[name] in text for text in texts)
    if name in (".", "source"):
        return any(_STREAM.search(text) for text in texts)
    if name == "git":
        return any(text.lower().removeprefix("--config-env=").startswith("alias.") for text in texts)
    return name in _OPAQUE


def _wrapped(name: str, arguments: list[Word]) -> list[list[Word] | str]:
    wrapper = _WRAPPERS.get(name, _Wrapper())
    texts = [word.text for word in arguments[:_MAX_WRAPPER_WORDS]]
    try:
        options, rest = getopt.getopt(texts, wrapper.short, [*wrapper.long.split(), "help", "version"])
    except getopt.GetoptError as error:
        raise Unreadable(f"the gate does not know the option {error.opt} of {name}") from None
    start = len(texts) - len(rest) + wrapper.operands
    while start < len(arguments) and name in ("env", "sudo", "time") and _is_variable(name, arguments[start]):
        start += 1
    command = arguments[start:]
    if not all(map(_is_inert, arguments[:start])) or (command and command[0].text.startswith("-")):
        raise Unreadable(f"the gate cannot tell what {name} would run")
    if not command or (name == "command" and {"-v", "-V"} & dict(options).keys()):
        return []
    if name == "xargs":
        placeholders = [value or "{}" for option, value in options if option in ("-I", "-i")][-1:]
        return [[*_with_unknowns(command, placeholders), _ANYTHING]]
    return [_script(name, command) if name == "watch" else command]


def _is_inert(word: Word) -> bool:
    """Whether a wrapper's own argument cannot turn into an option, several words or code."""
    return (word.known or (word.kind == "variable" and bool(word.prefix))) and not hides_code(word)


def _is_variable(name: str, word: Word) -> bool:
    certain = word.text if word.known else word.prefix
    return bool(ASSIGNMENT.match(certain)) if name == "time" else "=" in certain


def _with_unknowns(command: list[Word], placeholders: list[str]) -> list[Word]:
    """The command, with each word that holds a placeholder such as `{}` marked as unknown."""
    filled = []
    for word in command:
        places = [word.text.index(text) for text in placeholders if text in word.text]
        if places:
            word = Word(word.text, "variable", word.text[: min(places)]) if word.known else _ANYTHING
        filled.append(word)
    return filled


def _find_commands(arguments: list[Word]) -> Iterator[list[Word]]:
    command: list[Word] | None = None
    for word in arguments:
        if word.kind == "pattern" and "{" in word.text and word.prefix[:1] in ("", "-"):
            raise Unreadable("the gate cannot tell what find would run")
        if command is None:
            command = [] if word.text in _FIND_ACTIONS else None
        elif word.text == ";" or (word.text == "+" and command[-1:] == [Word("{}")]):
            yield from [_with_unknowns(command, ["{}"])] if command else []
            command = None
        else:
            command.append(word)
    if command:
        yield _with_unknowns(command, ["{}"])


def _shell_script(name: str, arguments: list[Word]) -> list[list[Word] | str]:
    letters, index = "", 0
    while index < len(arguments) and arguments[index].text.startswith(("-", "+")):
        option = arguments[index].text
        if option in ("--version", "--help") and not letters:
            return []
        index += 1
        if option in ("-", "--"):
            break
        if option.startswith("--"):
            index += option in ("--rcfile", "--init-file")
        else:
            letters += option
            index += option.lower().count("o")
    operand = arguments[index : index + 1]
    if not operand or not all(word.known for word in arguments[:index]):
        raise Unreadable(f"{name} would run what it reads")
    if "c" not in letters:
        if "s" in letters or _STREAM.search(operand[0].text) or not (operand[0].known or operand[0].prefix):
            raise Unreadable(f"{name} would run what it reads")
        return []
    script = _script(name, operand)
    if name != "bash" and _BASH_ONLY.search(script):
        raise Unreadable(f"{name} reads this script differently from bash")
    return [script]


def _script(name: str, words: list[Word]) -> str:
    if not all(word.known for word in words):
        raise Unreadable(f"the script for {name} is not known before it runs")
    return " ".join(word.text for word in words)
