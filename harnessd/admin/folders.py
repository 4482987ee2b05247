"""The folders of the state directory: which of them a backup holds, and which `prune` frees."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harnessd.admin import mcp_folders
from harnessd.conductor.checkouts.stores import Stores
from harnessd.config import Config
from harnessd.removal import remove_tree
from harnessd.runtimes.claude.folders import Folders, sessions_dir
from harnessd.store import Database, archive, prune
from harnessd.store.checkouts import Checkout

_OWN_FOLDER = re.compile(r"[0-9]+|[0-9a-f]{16}")
# As `mcp_servers.instances.folder_name` writes it, around the name of the subject's own folder.
_SUBJECTS_MCP_FOLDER = re.compile(rf"subject-({_OWN_FOLDER.pattern})-[0-9a-f]+")
_DOOMED = ".pruned"


def irreplaceable(config: Config, known: Iterable[Checkout]) -> list[Path]:
    """All but the mirrors, the checkouts that the forge can give again, and what only an open pane needs."""
    stores = Stores(config)
    spare = {path for each in known if not holds_work(stores, each) for path in _paths(stores, each)}
    spare |= set(stores.mirrors())
    members: list[Path] = []
    for folder in (config.state_dir / name for name in archive.FOLDERS):
        for path in sorted(folder.glob("[!.]*")):
            if folder == sessions_dir(config):
                session = Folders(config, path.name)
                members += (session.projects, session.bookmark)
            elif path not in spare:
                members.append(path)
    return members


def holds_work(stores: Stores, checkout: Checkout) -> bool:
    """Whether it may have what the forge lacks: changes, commits, a stash or a branch of the agent's own."""
    if checkout.dirty or checkout.unpushed or checkout.shrunk:
        return True
    git = stores.directory_of(checkout.subject) / ".git"
    heads = git / "refs/heads"
    try:
        branches = {
            os.path.relpath(f"{top}/{name}", heads) for top, _, names in os.walk(heads) for name in names
        }
    except RecursionError:  # the agent has made a very deep tree there
        return True
    return bool(branches - {checkout.branch, *checkout.forge}) or any(
        os.path.lexists(git / name) for name in ("refs/stash", "packed-refs")
    )


def count(config: Config, database: Database, before: float) -> dict[str, int]:
    """What `free` would remove."""
    with database.read() as connection:
        spare = _spare(config, prune.leftovers(connection, before), before)
        spare["folders"] |= mcp_folders.abandoned(config, connection, before)
    return {name: len(paths) for name, paths in spare.items()}


def free(config: Config, database: Database, before: float, gone: prune.Leftovers) -> dict[str, int]:
    """Remove the folders that nothing needs any more. `gone` is what `leftovers` gave before the rows went."""
    stores = Stores(config)
    with database.read() as connection:
        abandoned = mcp_folders.abandoned(config, connection, before)
    # Renamed under the write lock, so that no turn is queued for one that is half deleted.
    with database.write_blocking() as connection:
        left = prune.leftovers(connection, before)
        left = left._replace(folders=gone.folders, sessions=gone.sessions)
        spare = _spare(config, left, before)
        spare["folders"] |= abandoned
        for checkout in left.checkouts:
            if stores.directory_of(checkout.subject) in spare["checkouts"]:
                prune.forget_checkout(connection, checkout)
                _doom(stores.of(checkout.subject).path)
        for path in set().union(*spare.values()):
            _doom(path)
    for name in (*archive.FOLDERS, "caches", "snapshots"):
        remove_tree(config.state_dir / name / _DOOMED)
    for path in config.state_dir.glob(f"mcp/*/{_DOOMED}"):
        remove_tree(path)
    return {name: len(paths) for name, paths in spare.items()}


def make_room(config: Config, database: Database, before: float) -> dict[str, int]:
    """For a full disk, on which no row can be removed: the files go first, and nothing is written."""
    with database.write_blocking() as connection:
        spare = _spare(config, prune.leftovers(connection, before), before)
        del spare["checkouts"]  # each goes together with its row
        for path in set().union(*spare.values()):
            remove_tree(path)
        for name in prune.old_reports(connection, before):
            (config.reports_dir / name).unlink(missing_ok=True)
    return {name: len(paths) for name, paths in spare.items()}


def _spare(config: Config, left: prune.Leftovers, before: float) -> dict[str, set[Path]]:
    stores = Stores(config)
    # An old folder that no conversation names was left by an earlier prune, or by a restore.
    own = {
        path
        for path, name in _of_conversations(config)
        if name not in left.wanted and (name in left.folders or _used_before(path, before))
    }
    caches = (config.state_dir / "caches").glob("[!.]*")
    snapshots = (config.state_dir / "snapshots").glob("[!.]*")
    sessions = left.sessions - left.wanted
    return {
        "folders": own,
        "checkouts": {
            stores.directory_of(each.subject) for each in left.checkouts if not holds_work(stores, each)
        },
        "transcripts": {path for path in sessions_dir(config).glob("*") if path.name in sessions},
        "package caches": {path for path in caches if _used_before(path, min(before, left.busy_since))},
        "snapshots": {path for path in snapshots if _used_before(path, min(before, left.busy_since))},
    }


def _of_conversations(config: Config) -> Iterator[tuple[Path, str]]:
    """Each folder that belongs to one conversation, with the name under which the store has it."""
    for path in config.work_dir.glob("*"):
        if _OWN_FOLDER.fullmatch(path.name):
            yield path, path.name
    for path in config.state_dir.glob("mcp/*/subject-*"):
        if found := _SUBJECTS_MCP_FOLDER.fullmatch(path.name):
            yield path, found[1]


def _paths(stores: Stores, checkout: Checkout) -> tuple[Path, Path]:
    return stores.directory_of(checkout.subject), stores.of(checkout.subject).path


def _used_before(path: Path, moment: float) -> bool:
    return path.lstat().st_mtime < moment


def _doom(path: Path) -> None:
    with suppress(FileNotFoundError):
        path.chmod(0o700)  # a folder that the agent has locked cannot be moved
        path.with_name(_DOOMED).mkdir(mode=0o700, exist_ok=True)
        path.rename(path.with_name(_DOOMED) / os.urandom(8).hex())
