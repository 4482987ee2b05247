"""The conductor's own commands in the agent's repository.

They run in a sandbox without network, since the agent may have written any configuration or hook there. So
whatever they report is the agent's word, and decides nothing that `vetting` does not check again.
"""

import asyncio
import json
import os
import re
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import IO

from harnessd.agent.workspace import Workspace
from harnessd.conductor.checkouts.git import COMMAND_SECONDS, TAGS_FILE, Author, GitError
from harnessd.conductor.checkouts.leftovers import CACHES, Change
from harnessd.errors import HarnessError
from harnessd.sandbox.bounds import Bounds
from harnessd.sandbox.lasting import Sandbox
from harnessd.text import one_line

DIFF_FILE = ".harnessd-pull.diff"
MOST_PACK_BYTES = 256 * 1024 * 1024
_MOST_REPORT_BYTES = 16 * 1024 * 1024
_COMMIT = re.compile(r"[0-9a-f]{40}")  # a store is made with SHA-1

_COMMON = r"""
set -eo pipefail
export GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD GIT_LITERAL_PATHSPECS=1 GIT_CONFIG_GLOBAL=/dev/null
export GIT_CONFIG_PARAMETERS="'safe.directory=*' 'core.hooksPath=/dev/null' 'core.fsmonitor=false' 'gc.auto=0'"
# Git would wait for ever on a pipe that is named .gitignore.
drop_pipes() {
    find . \( -name .git -o -name node_modules -o -name .venv \) -prune \
        -o -name '.git*' -type p -exec rm -f {} + 2>/dev/null || :
}
"""
# Makes .git sound, whatever it was. A directory that has none keeps its files, as changes to $PREVIOUS.
_REPAIR = r"""
configure() {
    mkdir -p .git/{objects/info,refs,info,origin/objects/info,origin/refs}
    rm -rf .git/{config,shallow,info/{attributes,exclude,sparse-checkout},origin/{HEAD,packed-refs,refs/*}}
    printf %s "$CONFIG" > .git/config
    # Files are checked out and committed byte for byte, or one with CRLF could count as changed for ever.
    echo '* -text -filter -ident -working-tree-encoding' > .git/info/attributes
    echo "$EXCLUDED" > .git/info/exclude
    echo "$OBJECTS" | tee .git/origin/objects/info/alternates > .git/objects/info/alternates
    [ -z "$SHALLOW" ] || echo "$SHALLOW" > .git/shallow
    # A local stand-in for the forge, so that `git fetch` and `git pull` work.
    echo "ref: refs/heads/$BASE" > .git/origin/HEAD
    echo "$FORGE" > .git/origin/packed-refs
    if [ -s "$TAGS" ]; then
        cat "$TAGS" >> .git/origin/packed-refs
        own=$([ ! -f .git/packed-refs ] || grep -v -e '^[#^]' -e ' refs/tags/' .git/packed-refs || :)
        rm -rf .git/packed-refs
        { [ -z "$own" ] || echo "$own"; cat "$TAGS"; } > .git/packed-refs
    fi
}
# After a restore, the database may not know of the last turn that worked here.
[ -f .git/harnessd-turn ] && [ "$(< .git/harnessd-turn)" = "$LAST_TURN" ] || DIRTY=1
if [ "$DIRTY" ]; then
    chmod -R u+rwX . 2>/dev/null || :
    drop_pipes
    find .git -name '*.lock' -delete 2>/dev/null || :
fi
if ! { [ -d .git -a ! -L .git ] && configure && git rev-parse -q --verify 'HEAD^{commit}' > /dev/null; }; then
    rm -rf .git
    files=$(ls -A)
    configure
    echo "ref: refs/heads/$BRANCH" > .git/HEAD
    if [ "$files" ]; then git reset -q "$PREVIOUS"; DIRTY=1; else DIRTY= RESUMES=; fi
fi
# A work tree in an earlier turn's /tmp is gone, but would keep its path and its branch from being used.
[ ! -d .git/worktrees ] || git worktree prune || :
"""
_SET_ASIDE = r"""
# The name may be taken: a restored database numbers its turns anew, and does not know what was set aside.
keep() {
    local ref=refs/heads/$ASIDE
    if git show-ref -q --verify "$ref"; then
        ! git merge-base --is-ancestor "$1" "$ref" || return 0
        git merge-base --is-ancestor "$ref" "$1" || ref+=-${1:0:7}
    fi
    git update-ref "$ref" "$1"
}
[ -z "$DROPPED" ] || keep "$DROPPED"
if [ "$DIRTY" -a -z "$RESUMES" ]; then
    # A checkout that was shrunk has no files, and that is no work.
    if [ "$(ls -A)" = .git ]; then git read-tree HEAD; else git add --all --ignore-errors 2>/dev/null || :; fi
    tree=$(git write-tree) || { rm -f .git/index; git add --all --ignore-errors || :; tree=$(git write-tree); }
    last=$(git rev-parse HEAD)
    # The turn may have ended away from its branch, as in a rebase.
    other=$(git rev-list -1 --ignore-missing "refs/heads/$OLD_BRANCH" --not HEAD "$PREVIOUS" --)
    if [ "$other" -o "$tree" != "$(git rev-parse 'HEAD^{tree}')" ]; then
        last=$(git commit-tree "$tree" -p HEAD ${other:+-p "$other"} -m 'Work that was not published')
    fi
    [ -z "$(git rev-list -1 "$last" --not "$PREVIOUS" "$START" --)" ] || keep "$last"
    rm -rf .git/{rebase-merge,rebase-apply,sequencer,BISECT_*}
fi
"""
_LIST_UNPUBLISHED = r"""
git for-each-ref --sort=-committerdate --format='%(refname:short)' refs/heads/unpublished refs/stash
"""
_CHECK_OUT = r"""
if [ -z "$RESUMES" ]; then
    check_out() { git -c checkout.workers=0 checkout -q --force --no-track -B "$BRANCH" "$START" && git clean -qfd; }
    check_out || { chmod -R u+rwX .; rm -f .git/{index,*.lock}; check_out; }
    rm -rf "$DIFF_FILE"
    [ -z "$COMPARED" ] || git diff --no-ext-diff "$COMPARED...$START" > "$DIFF_FILE" || :
    git update-ref "refs/heads/$BASE" "$BASE_COMMIT" || :
fi
rm -rf .git/harnessd-turn; echo "$TURN" > .git/harnessd-turn
git update-ref --stdin <<< "$TRACKING" || { rm -rf .git/{refs/remotes,*.lock}; git update-ref --stdin <<< "$TRACKING"; }
"""
_SHRINK = r"""
git rev-list -1 --exclude="$BRANCH" --branches --glob='refs/stas[h]' --not "$START" --remotes --
find . -mindepth 1 -maxdepth 1 ! -name .git -exec rm -rf {} +
rm -rf .git/{index,harnessd-turn}
echo "$TURN" > .git/harnessd-turn
"""
_SURVEY = r"""
head=$(git rev-parse -q --verify 'HEAD^{commit}' 2>/dev/null) || exit 0
drop_pipes
rm -f .git/index.lock 2>/dev/null || :
tip=$(git rev-parse -q --verify "refs/heads/$BRANCH") || tip=$head
changes() { git status --porcelain -z --untracked-files=all --no-renames --ignore-submodules=all; }
# A turn that looked at another commit, tried something on another branch or broke off a rebase has its work on its own.
if [ "$tip" != "$head" ] && ! git merge-base --is-ancestor "$tip" "$head"; then
    printf '%s\0' "$tip" 0 '' away
    git rev-list --ignore-missing "$head" --not "$tip" $KNOWN -- |
        git diff-tree --stdin --no-commit-id -r -z --name-only | sed -z 's/^/M  /'
    changes
    exit
fi
printf '%s\0' "$head" "$(git ls-tree -r HEAD | wc -l)"
if [ -n "$(git ls-files --unmerged)" -o -e .git/MERGE_HEAD ]; then
    { git diff --no-ext-diff --name-only -G'^(<{7}|>{7}) ' HEAD || :; } | head -20
fi
printf '\0\0'
changes
"""
# Writes nothing to the repository, which may be a person's.
_EXPORT = r"""
if [ "$TRACKED$NEW" ]; then
    export GIT_INDEX_FILE=/tmp/index GIT_OBJECT_DIRECTORY=/tmp/objects GIT_ALTERNATE_OBJECT_DIRECTORIES=$GIT_DIR/objects
    mkdir -p /tmp/objects
    if [ "$TRACKED" ]; then
        cp -p .git/index /tmp/index
        # The sandbox has put something else in the place of a hidden file.
        printf %s "$HIDDEN" | xargs -rd '\n' git ls-files -z -- | git update-index -z --assume-unchanged --stdin
        git add --update
    else
        git read-tree "$TIP"
    fi
    [ -z "$NEW" ] || git add --force --pathspec-from-file=- <<< "$NEW"
    git reset -q "$TIP" -- "$DIFF_FILE"
    tree=$(git write-tree)
    merged=$([ -z "$TRACKED" ] || git rev-parse -q --verify MERGE_HEAD || :)
    if [ "$merged" -o "$tree" != "$(git rev-parse "$TIP^{tree}")" ]; then
        TIP=$(git commit-tree "$tree" -p "$TIP" ${merged:+-p "$merged"} -m "$MESSAGE")
    fi
fi
echo "$TIP"
git rev-list --objects --ignore-missing "$TIP" --not $KNOWN -- | git pack-objects -q --stdout | head -c "$MOST"
"""


@dataclass(frozen=True)
class Layout:
    """How the agent's repository is to stand when a turn begins."""

    objects: str
    shallow: str  # the store's file of that name
    author: Author
    branch: str
    start: str
    base: str
    forge: Mapping[str, str]  # the commit of each branch that it sees under origin/
    turn: int
    # What the last turn left.
    previous: str
    old_branch: str
    last_turn: int
    dirty: bool
    dropped: str = ""  # a commit that it could not push, and that this turn does not build on
    diff: bool = False  # whether to write the diff from the base
    tags: bytes = b""  # only compared, as the script reads them from the store

    @property
    def variables(self) -> dict[str, str]:
        config = '[core]\nlogAllRefUpdates\n[remote "origin"]\nurl = .git/origin\n'
        config += "fetch = +refs/heads/*:refs/remotes/origin/*\n[pull]\nrebase = false\n[gc]\nauto = 0\n"
        pulled = f"refs/heads/{self.branch if self.branch in self.forge else self.base}"
        branch, pulled = (
            json.dumps(name, ensure_ascii=False) for name in (self.branch, pulled)
        )  # as git quotes
        config += f"[branch {branch}]\nremote = origin\nmerge = {pulled}\n"
        return self.author.variables | {
            "CONFIG": config,
            "EXCLUDED": "\n".join((f"/{DIFF_FILE}", *CACHES)),
            "OBJECTS": self.objects,
            "TAGS": f"{self.objects}/{TAGS_FILE}",
            "SHALLOW": self.shallow,
            "FORGE": "\n".join(f"{commit} refs/heads/{name}" for name, commit in self.forge.items()),
            "TRACKING": "\n".join(
                f"update refs/remotes/origin/{n} {commit}" for n, commit in self.forge.items()
            ),
            "BRANCH": self.branch,
            "START": self.start,
            "BASE": self.base,
            "BASE_COMMIT": self.forge[self.base],
            "COMPARED": self.forge[self.base] if self.diff else "",
            "PREVIOUS": self.previous or self.start,
            "OLD_BRANCH": self.old_branch or self.branch,
            "ASIDE": f"unpublished/turn-{self.last_turn}",
            "DROPPED": self.dropped,
            "TURN": str(self.turn),
            "LAST_TURN": str(self.last_turn),
            "DIRTY": "1" if self.dirty else "",
        }


@dataclass(frozen=True)
class Survey:
    """What a turn has left."""

    tip: str
    files: int  # in that commit
    unresolved: list[str]  # files that still have the markers of a conflict
    away: bool  # HEAD does not build on the tip, and the changes are all that was done apart from it
    changes: list[Change]


class Inside:
    """Use it through `inside`."""

    def __init__(self, sandbox: Sandbox, hidden: Sequence[str]) -> None:
        self._sandbox = sandbox
        self._laid_out: Layout | None = None
        self._unpublished: list[str] = []
        self._hidden = "\n".join(hidden)

    @asynccontextmanager
    async def starting(self, likely: Layout | None) -> AsyncIterator[None]:
        """While the block waits for the forge, start the sandbox and check out what will `likely` be asked for.

        A failure shows again in the next command.
        """
        start = asyncio.ensure_future(self.check_out(likely) if likely else self._ask("", {}))
        try:
            yield
        finally:
            await asyncio.gather(start, return_exceptions=True)

    async def check_out(self, layout: Layout, *, resumes: bool = False) -> list[str]:
        """Gives the refs that hold unpublished work. A turn that `resumes` keeps its changes where they are."""
        if layout != self._laid_out:
            script = _REPAIR + _SET_ASIDE + _CHECK_OUT + _LIST_UNPUBLISHED
            given = replace(layout, last_turn=layout.turn) if self._laid_out else layout
            report = await self._ask(script, given.variables | {"RESUMES": "1" if resumes else ""})
            self._laid_out, self._unpublished = layout, report.split()
        return self._unpublished

    async def shrink(self, layout: Layout) -> bool:
        """Delete all but .git, having committed what was not. Gives whether that holds work of its own."""
        return bool(await self._ask(_REPAIR + _SET_ASIDE + _SHRINK, layout.variables | {"RESUMES": ""}))

    async def survey(self, branch: str, known: Sequence[str]) -> Survey | None:
        """None if there is no repository any more."""
        if not (report := await self._ask(_SURVEY, {"BRANCH": branch, "KNOWN": " ".join(known)})):
            return None
        try:
            tip, files, unresolved, away, *lines = report.removesuffix("\0").split("\0")
            changes = [Change(line[:2], line[3:]) for line in lines if line[3:] != DIFF_FILE]
            return Survey(_commit(tip), int(files), unresolved.splitlines(), bool(away), changes)
        except ValueError:
            raise HarnessError("the checkout's state cannot be read") from None

    @asynccontextmanager
    async def export(
        self, tip: str, known: Sequence[str], tracked: bool, new: Sequence[str], message: str, author: Author
    ) -> AsyncIterator[tuple[str, IO[bytes]]]:
        """A commit, and a pack of what it adds to the `known` ones.

        That is `tip`, or a commit on top of it with the changes to `tracked` files and the `new` ones.
        """
        variables = {
            "TIP": tip,
            "KNOWN": " ".join(known),
            "MESSAGE": message,
            "MOST": str(MOST_PACK_BYTES + 1),
        }
        variables |= {"TRACKED": "1" if tracked else "", "NEW": "\n".join(new), **author.variables}
        with tempfile.TemporaryFile(buffering=0) as output:
            try:
                await self._run(_EXPORT, variables, output)
            finally:
                if os.fstat(output.fileno()).st_size > MOST_PACK_BYTES:
                    raise HarnessError(f"the changes take more than {MOST_PACK_BYTES >> 20} MB")
            yield _commit(os.fsdecode(output.read(41)).strip()), output

    async def _ask(self, script: str, variables: Mapping[str, str]) -> str:
        with tempfile.TemporaryFile(buffering=0) as output:
            await self._run(script, variables, output)
            report = output.read(_MOST_REPORT_BYTES)
        if len(report) == _MOST_REPORT_BYTES:
            raise HarnessError("too many files have changed in the checkout")
        return os.fsdecode(report)

    async def _run(self, script: str, variables: Mapping[str, str], output: IO[bytes]) -> None:
        given = {"DIFF_FILE": DIFF_FILE, "HIDDEN": self._hidden, **variables}
        outcome = await self._sandbox.run(_COMMON + script, timeout=COMMAND_SECONDS, env=given, stdout=output)
        if outcome.exit_code != 0:
            said = one_line(" ".join(outcome.output.split()), 400) or outcome.note or "it took too long"
            # Not a GitError, whose words decide whether to try again: these may be the agent's.
            raise HarnessError(f"git failed in the checkout: {said}")
        output.seek(0)


@asynccontextmanager
async def inside(workspace: Workspace) -> AsyncIterator[Inside]:
    async with Sandbox(replace(workspace, sandbox=replace(workspace.sandbox, network=False))) as sandbox:
        yield Inside(sandbox, Bounds(workspace).hidden_inside())


def _commit(text: str) -> str:
    if not _COMMIT.fullmatch(text):
        raise GitError("the checkout names no commit")
    return text
