"""Renames the protected paths that commands create. A mount can hold only a path that already exists."""

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence

from harnessd.sandbox.bounds import Bounds, open_beneath, within
from harnessd.sandbox.survey import Survey, survey
from harnessd.text import one_line

SUFFIX = ".set-aside"
_MOST_NAMED = 10
_CLOCK_SLACK_SECONDS = 2  # file systems round their times down


class Newcomers:
    """The protected paths that have appeared since a writable sandbox started."""

    def __init__(self, bounds: Bounds, at_start: Survey) -> None:
        self._bounds = bounds
        self._at_start = at_start
        self._known = self._by_pattern()
        # While the agent has no process, whatever appears is the work of someone else.
        self._idle_since: float | None = bounds.time

    def are_someone_elses(self) -> bool:
        """Whether there are any that the agent cannot have made. A new sandbox would protect them."""
        return self._idle_since is not None and bool(self._near())

    def command_began(self) -> None:
        self._idle_since = None

    def command_ended(self, *, left_processes: bool) -> list[str]:
        """Sets aside what the patterns match, which takes microseconds, and gives the relative paths."""
        moved = self._set_aside(self._near())
        self._idle_since = None if left_processes else time.time()
        return moved

    def sandbox_ended(self) -> list[str]:
        """As `command_ended`, but at any depth. Blocks."""
        before, inodes = self._at_start.named, set(self._at_start.named.values())
        named = survey(self._bounds, self._unlock).named
        near = self._near()
        moved = self._set_aside(near) if self._idle_since is None else []
        deep = (
            path
            for path, inode in named.items()
            if not (path in before or path in near or inode in inodes) and self._dates_from_commands(path)
        )
        return moved + self._set_aside(deep)

    def _unlock(self, folder: str) -> None:
        """A command could hide a path from the search by locking a folder above it."""
        if self._dates_from_commands(folder):
            with contextlib.suppress(OSError), _held(self._bounds.root, folder) as held:
                os.chmod(held, os.stat(held).st_mode | stat.S_IRUSR | stat.S_IXUSR)

    def _near(self) -> list[str]:
        return [path for path, link in self._by_pattern().items() if self._known.get(path) != link]

    def _by_pattern(self) -> dict[str, str]:
        """With the target of each symlink, as no mount keeps a command from replacing one."""
        return {path: _target(path) for path in self._bounds.pattern_matches()}

    def _dates_from_commands(self, path: str) -> bool:
        try:
            changed = os.lstat(path).st_ctime
        except OSError:
            return False
        return self._bounds.time - _CLOCK_SLACK_SECONDS <= changed <= (self._idle_since or changed)

    def _set_aside(self, paths: Iterable[str]) -> list[str]:
        root, moved = self._bounds.root, []
        for path in paths:
            # This fails on a path through a symlink, which may lead out of the directory.
            with contextlib.suppress(OSError):
                if self._bounds.has_protected_name(path):
                    _rename(root, path)
                    moved.append(os.path.relpath(path, root))
            if os.path.lexists(path):
                self._known[path] = _target(path)
        return moved


def watch(bounds: Bounds, at_start: Survey) -> Newcomers | None:
    """None in the harness's own folders, where no program of the user's looks."""
    policy = bounds.workspace.sandbox
    is_own = within(bounds.root, os.path.realpath(policy.state_dir))
    return None if is_own or not policy.protected else Newcomers(bounds, at_start)


def notice(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    names = ", ".join(f"`{one_line(path, 200)}`" for path in paths[:_MOST_NAMED])
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return (
        f"Set aside, with `{SUFFIX}` added to the name: {names}{more}. Programs outside the sandbox run "
        "what such a path holds, so a person must read it and rename it"
    )


def _target(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


@contextlib.contextmanager
def _held(root: str, folder: str) -> Iterator[str]:
    """A name for the folder that no symlink can redirect."""
    descriptor = open_beneath(root, folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def _rename(root: str, path: str) -> None:
    folder, name = os.path.split(path)
    with _held(root, folder) as held:
        if not os.access(held, os.W_OK | os.X_OK):  # the command may have locked it
            os.chmod(held, os.stat(held).st_mode | stat.S_IRWXU)
        names = (f"{held}/{name}{SUFFIX}{f'-{count}' if count > 1 else ''}" for count in itertools.count(1))
        os.rename(f"{held}/{name}", next(itertools.filterfalse(os.path.lexists, names)))
