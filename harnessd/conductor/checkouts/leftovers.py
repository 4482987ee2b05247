"""Sorts what a turn left uncommitted into what belongs to its work and what is in doubt."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec import Struct, field

from harnessd.agent.set_aside import SUFFIX
from harnessd.sandbox.bounds import open_beneath

_MOST_NEW_FILES = 100
_TOO_MANY = "one of very many new files"
_LARGEST_BYTES = 1024 * 1024
_SCRATCH = (
    r"(?i).*\.(log|out|te?mp|bak|orig|rej|swp|pid|diff|patch|db|sqlite3?)|.*~|\.env(\.local)?|core|coverage\.\w+"
    r"|(te?mp|scratch|repro|reproduce)([-_.\d].*)?|(test[-_]?)?(out|output|results?)\.(txt|xml|json)"
)
_BUILT = {"build", "dist", "target", "out", "coverage", "htmlcov", "tmp", ".cache", ".next", "obj"}
_LOCK_FILE = r".*\.lock|package-lock\.json|pnpm-lock\.yaml|go\.sum"
# A program's output that is sent to a file. What echo, printf, cat and the like write was composed on purpose.
_CAPTURE = r"(?:>>?|\btee(?: +-a)?) *['\"]?([^\s'\"&|;<>()]+)"
_COMPOSING = r"[\s({]*(echo|printf|cat|sed|awk|head|tail|sort|tr|jq|git show|:)(\s|$)"


class Change(NamedTuple):
    status: str  # as in `git status --porcelain`
    path: str


class Leftovers(Struct):
    tracked: bool = False  # whether to commit what changed in tracked files, and what was staged
    new: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)  # why each of the other paths is left out


def sort_out(
    directory: Path, changes: Sequence[Change], files: int, commands: Iterable[str], refusal: str = ""
) -> Leftovers:
    """`files` is how many are tracked, and `commands` are the turn's. A `refusal` puts every change in doubt."""
    untracked = [change.path for change in changes if change.status == "??"]
    tracked = [change for change in changes if change.status != "??"]
    deleted = sum("D" in change.status for change in tracked)
    if deleted * 2 > files and deleted > len(changes) - deleted:
        refusal = refusal or "most of the repository's files are gone"
    if refusal:
        return Leftovers(doubts=dict.fromkeys((change.path for change in changes), refusal))
    captured = _captured(commands)
    crowd = _crowd(untracked)
    doubts = {
        path: why for path in untracked if path not in crowd and (why := _doubt(directory, path, captured))
    }
    doubts |= crowd
    new = [path for path in untracked if path not in doubts]
    if len(new) > _MOST_NEW_FILES:
        doubts, new = doubts | dict.fromkeys(new, _TOO_MANY), []
    if not new and all(change.status == " M" and _is_lock_file(change.path) for change in tracked):
        return Leftovers(doubts=doubts | {one.path: "only lock files have changed" for one in tracked})
    return Leftovers(bool(tracked), new, doubts)


def _crowd(untracked: Sequence[str]) -> dict[str, str]:
    """Those that are too many to look at. An installed folder, such as env/, must not take the real work with it."""
    if len(untracked) <= 10 * _MOST_NEW_FILES:
        return {}
    in_folder = Counter(path.partition("/")[0] for path in untracked)
    crowd = [path for path in untracked if in_folder[path.partition("/")[0]] > _MOST_NEW_FILES]
    return dict.fromkeys(crowd if len(untracked) - len(crowd) <= _MOST_NEW_FILES else untracked, _TOO_MANY)


def _doubt(directory: Path, path: str, captured: set[str]) -> str:
    name = PurePosixPath(path)
    if path.endswith("/"):
        return "a repository of its own"
    if not path.isprintable() or path.startswith(('"', "/")) or ".." in name.parts:
        return "an odd name"
    if SUFFIX in path:
        return "a protected path that was set aside"
    if name.name in captured:
        return "a command's output"
    if re.fullmatch(_SCRATCH, name.name):
        return "looks like a log or a scratch file"
    if not _BUILT.isdisjoint(name.parts[:-1]):
        return "looks like the result of a build"
    return "a new lock file" if _is_lock_file(path) else _doubt_about_content(directory, path)


def _doubt_about_content(directory: Path, path: str) -> str:
    root = os.path.realpath(directory)
    try:
        with open(open_beneath(root, f"{root}/{path}", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            found = os.fstat(file.fileno())
            if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST_BYTES:
                return "a large file"
            return "a binary file" if b"\0" in file.read(8000) else ""
    except OSError:
        return "a link, or unreadable"


def _captured(commands: Iterable[str]) -> set[str]:
    """The names of the files that took a program's output. Of a here-document, only the first line counts."""
    scripts = (re.sub(r"(<<[^\n]*)\n.*", r"\1", command, flags=re.DOTALL) for command in commands)
    unquoted = (re.sub(r"""(?<![>\s])\s*('[^']*'|"[^"]*")""", " ''", script) for script in scripts)
    statements = (one for script in unquoted for one in re.split(r"&&|\|\||[;\n]", script))
    return {
        name.rpartition("/")[2]
        for statement in statements
        if not re.match(_COMPOSING, statement)
        for name in re.findall(_CAPTURE, statement)
    }


def _is_lock_file(path: str) -> bool:
    return bool(re.fullmatch(_LOCK_FILE, path.rpartition("/")[2]))
