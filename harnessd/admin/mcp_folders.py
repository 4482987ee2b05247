"""The folders of MCP servers that no turn can be given any more, as the config now stands."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from harnessd.config import Config
from harnessd.config.schedules import is_served
from harnessd.mcp_servers.instances import folder_name
from harnessd.store import Connection, prune


def abandoned(config: Config, connection: Connection, before: float) -> set[Path]:
    """One in which anything has changed since `before` stays, as its server may be out only for a while."""
    return {path for path in _unreachable(config, connection) if _is_untouched(path, before)}


def _unreachable(config: Config, connection: Connection) -> Iterator[Path]:
    root = config.state_dir / "mcp"
    if not (found := list(root.glob("[!.]*"))):
        return
    yield from (path for path in found if path.name.removesuffix(".json") not in config.mcp)
    users = config.telegram.users if config.telegram else ()
    people = [
        readers
        for readers, members in prune.chat_audiences(connection).items()
        if not any(is_served(member, users) for member in members)
    ]
    repositories = prune.repositories(connection)
    for name in config.mcp:
        listing = {key for key, project in config.projects.items() if name in project.mcp}
        if not listing:
            yield from (root / name).glob("tracker-*")
        places = [
            place for source, repo, place in repositories if config.project_for(source, repo) not in listing
        ]
        for readers in (*people, *(f"tracker:{place}" for place in places)):
            if (path := root / name / folder_name(readers)).exists():
                yield path


def _is_untouched(path: Path, moment: float) -> bool:
    """find walks a tree of any depth and any length of path, which Python does not."""
    command = ["find", str(path), "-newermt", f"@{max(moment, 0):f}", "-print", "-quit"]
    return not subprocess.run(command, cwd="/", capture_output=True).stdout
