"""Git on a work tree that the agent may have filled with anything.

The repository lies outside the tree, where the agent cannot see it, and no other configuration is read.
So there is no hook or filter for a file in the tree to name.
"""

import asyncio
import base64
import os
import re
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from harnessd.config import redact
from harnessd.errors import HarnessError
from harnessd.service.http import git_trust
from harnessd.text import one_line

_COMMAND_SECONDS = 900
_KEPT_VARIABLES = re.compile(r"PATH|TMPDIR|GIT_SSL_CA(INFO|PATH)|(https?|all|no)_proxy", re.IGNORECASE)
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.attributesFile": os.devnull,
    "core.excludesFile": os.devnull,
    "core.fsync": "committed",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "fetch.recurseSubmodules": "false",
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}
_DIFF = ("diff", "--no-ext-diff", "--no-textconv")
_PASSING = re.compile(
    r"error: (5\d\d|429)|connect|resolve host|timed out|too slow|reset|hung up|EOF|empty reply|no space", re.I
)
# After a refusal, git goes on to say that the remote end hung up.
_REFUSED = re.compile(r"error: 4(?!08|29)\d\d|rejected\]")
_LONGEST_PATCH_BYTES = 16_000
_MISSING = re.compile(r"not found|couldn't find remote ref|error: 404|is this a git repository", re.I)


class GitError(HarnessError):
    @property
    def passing(self) -> bool:
        return bool(_PASSING.search(self.message)) and not _REFUSED.search(self.message)

    @property
    def missing(self) -> bool:
        return bool(_MISSING.search(self.message))


class Access(NamedTuple):
    url: str
    login: str
    token: str


class Git:
    def __init__(self, repository: Path, tree: Path) -> None:
        self.repository = repository
        self.tree = tree

    async def create(self, excluded: str) -> None:
        """Also mends what a killed command left behind."""
        try:
            for directory in (self.repository.parent, self.repository, self.tree.parent, self.tree):
                directory.mkdir(mode=0o700, exist_ok=True)
            (self.repository / "info").mkdir(exist_ok=True)
            (self.repository / "info/exclude").write_text(f"/{excluded}\n")
        except OSError as error:
            raise GitError(f"cannot make a checkout: {error}") from None
        await _run("find", self.repository, "-name", "*.lock", "-delete")
        await _run("git", "init", "--quiet", "--bare", "--template=", self.repository)

    async def remove(self) -> None:
        await self._unlock()
        await _run("rm", "-rf", "--", self.tree, self.repository)

    async def fetch(self, access: Access, ref: str, *, history: bool = True) -> str:
        """History can be most of a repository, and only a diff or a merge needs it."""
        whole = ["--unshallow"] if (self.repository / "shallow").exists() else []
        options = ["--quiet", "--no-tags", *(whole if history else ["--depth=1"])]
        await self._git("fetch", *options, "--", access.url, f"+{ref}:refs/fetched", access=access)
        return await self.commit_of("refs/fetched")

    async def push(self, access: Access, branch: str) -> None:
        """Never forced."""
        await self._git("push", "--quiet", "--", access.url, f"HEAD:refs/heads/{branch}", access=access)

    async def commit_of(self, name: str) -> str:
        return await self._git("rev-parse", "--verify", f"{name}^{{commit}}")

    async def contains(self, commit: str, ancestor: str) -> bool:
        return await self._git("rev-list", "--count", f"{commit}..{ancestor}") == "0"

    async def move_to(self, target: str, start: str) -> None:
        """Check out `target`. Unpublished changes since `start` are carried along, unless they conflict."""
        await self._stage()
        try:
            await self._git("read-tree", "-u", *(("-m", start) if start else ("--reset",)), target)
        except GitError:
            await self._git("read-tree", "-u", "--reset", target)
        await self._git("update-ref", "--no-deref", "HEAD", target)

    async def commit(self, author: str, message: str, withheld: Sequence[str]) -> str:
        """Commit every change but those under the `withheld` paths, and give a patch of those."""
        await self._stage()
        patch = await self._unstage([f":(icase){path}" for path in withheld]) if withheld else ""
        tree = await self._git("write-tree")
        if tree != await self._git("rev-parse", "HEAD^{tree}"):
            commit = await self._git("commit-tree", tree, "-p", "HEAD", "-m", message, author=author)
            await self._git("update-ref", "--no-deref", "HEAD", commit)
        return patch

    async def merge(self, author: str, commit: str) -> None:
        try:
            await self._git("merge", "--quiet", "--no-edit", commit, author=author)
        except GitError:
            await self._git("reset", "--quiet", "--hard")
            raise GitError("the changes conflict with commits that were pushed meanwhile") from None

    async def write_diff(self, base: str, name: str) -> None:
        # Whatever the agent left under that name goes first: it could be a link to a file of ours.
        await _run("rm", "-rf", "--", self.tree / name)
        if base:
            await self._git(*_DIFF, f"--output={name}", f"{base}...HEAD")

    async def _unstage(self, paths: Sequence[str]) -> str:
        file = self.repository / "withheld.diff"  # it may be of any size
        await self._git(*_DIFF, f"--output={file}", "--cached", "HEAD", "--", *paths)
        if not (size := file.stat().st_size):
            return ""
        await self._git("reset", "--quiet", "HEAD", "--", *paths)
        with file.open("rb") as patch:
            start = patch.read(_LONGEST_PATCH_BYTES).decode(errors="replace").removesuffix("\n")
        return start if size <= _LONGEST_PATCH_BYTES else f"{start}\n[The rest is cut.]"

    async def _stage(self) -> None:
        # Git would run itself in a nested repository, on configuration that the agent wrote; and it would
        # wait for ever on a pipe named .gitignore.
        await self._unlock()
        unwanted = ("(", "-iname", ".git", "-o", "-type", "p", "-o", "-type", "s", ")")
        await _run("find", self.tree, "-mindepth", "1", *unwanted, "-prune", "-exec", "rm", "-rf", "{}", "+")
        await self._git("add", "--all")

    async def _unlock(self) -> None:
        if self.tree.exists():
            await _run("chmod", "-R", "u+rwX", "--", self.tree)

    async def _git(self, *arguments: str, access: Access | None = None, author: str = "") -> str:
        settings = dict(_SETTINGS)
        if access:
            # In the environment, since a command line can be read by everybody.
            basic = base64.b64encode(f"{access.login}:{access.token}".encode()).decode()
            settings["http.extraHeader"] = f"Authorization: Basic {basic}"
        if author:
            settings |= {"user.name": author, "user.email": f"{author}@noreply.invalid"}
        variables = {"GIT_DIR": str(self.repository), "GIT_WORK_TREE": str(self.tree)}
        variables["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return await _run("git", *arguments, variables=variables, cwd=self.tree)


async def _run(*command: str | Path, variables: dict[str, str] | None = None, cwd: Path = Path("/")) -> str:
    environment = {name: value for name, value in os.environ.items() if _KEPT_VARIABLES.fullmatch(name)}
    environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0"}
    environment |= {"GIT_ALLOW_PROTOCOL": "http:https", "LC_ALL": "C", **git_trust(), **(variables or {})}
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=environment,
            cwd=cwd,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise GitError(f"cannot run {command[0]}: {error.strerror}", "Install it") from None
    try:
        async with asyncio.timeout(_COMMAND_SECONDS):
            output, errors = await process.communicate()
    except TimeoutError:
        raise GitError(f"{command[0]} {command[1]} timed out") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        said = " ".join(redact(errors.decode(errors="replace")).split())
        raise GitError(f"{command[0]} {command[1]} failed: {one_line(said, 400)}")
    return output.decode(errors="replace").strip()
