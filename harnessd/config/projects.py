"""[projects.NAME]: settings for the turns on some repositories, or in one directory."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from harnessd.config.sources import SourceName
from harnessd.config.tools import Mode, Tools
from harnessd.config.turn import Turn
from harnessd.config.values import BadValue, Section

HOST_WIDE = ("runtime", "dirs", "max_concurrent", "max_tokens_per_day", "max_cost_per_day")
# A project's list replaces the general one, apart from these, which keep something from the agent.
_ADDED_TO = ("deny", "hidden")


class Project(Section, frozen=True, kw_only=True):
    repos: Annotated[
        tuple[str, ...], Meta(description='Its repositories, such as "acme/site" or "acme/docs-*".')
    ] = ()
    dir: Annotated[Path | None, Meta(description="Its directory on this host. Chats can choose it.")] = None
    sources: Annotated[
        tuple[SourceName, ...],
        Meta(description="The services whose turns may work in dir, though their answers are posted there."),
    ] = ()
    setup: Annotated[str, Meta(description="A command that runs in the sandbox before the model starts.")] = (
        ""
    )
    actors: Annotated[
        tuple[str | int, ...] | None,
        Meta(description="Who may start its turns, in place of the service's list."),
    ] = None
    task_class: Annotated[str, Meta(description="The task class of its turns, unless they name one.")] = ""
    mcp: Annotated[
        tuple[str, ...], Meta(description="The MCP servers that its turns from a tracker are offered.")
    ] = ()
    skills: Annotated[
        tuple[str, ...],
        Meta(
            description='The folders in skills/ beside the config that its turns from a tracker get; "*" is all.'
        ),
    ] = ()
    turn: Turn = field(default_factory=Turn)
    tools: Tools = field(default_factory=Tools)
    mode: Mode | None = field(default=None, name="_mode")  # set only if its own [turn] names one

    def __post_init__(self) -> None:
        if not (self.repos or self.dir or self.sources):
            raise BadValue("the project applies to no turn", "Give it repos, dir or sources", key="repos")
        for pattern in self.repos:
            if not re.fullmatch(r"[\w.*?-]+/[\w.*?-]+", pattern, re.ASCII):
                raise BadValue(f"{pattern!r} names no repository", 'Write it like "owner/name"', key="repos")

    def covers(self, source: str, repo: str | None) -> bool:
        """Whether the turns on a service's subject belong to the project."""
        if repo and self.repos:
            return any(fnmatchcase(repo.lower(), pattern.lower()) for pattern in self.repos)
        return source in self.sources


def laid_over(general: Any, own: Any, key: str = "", added: tuple[str, ...] = _ADDED_TO) -> Any:
    """A project's TOML table, with the general settings wherever it says nothing."""
    if isinstance(general, dict) and isinstance(own, dict):
        return general | {
            name: laid_over(general.get(name), value, name, added) for name, value in own.items()
        }
    return general + own if key in added and general else own
