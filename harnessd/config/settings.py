"""The whole of harness.toml."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from harnessd import places
from harnessd.config.chat import Telegram
from harnessd.config.claude import Claude
from harnessd.config.fake import TelegramFake
from harnessd.config.mcp import McpServer, check_names
from harnessd.config.model import Llm, Models, Transcription, check_providers
from harnessd.config.projects import Project
from harnessd.config.schedules import Schedule, check_schedules
from harnessd.config.secrets import SecretRef
from harnessd.config.sources import Events, Intake
from harnessd.config.tools import Tools
from harnessd.config.turn import Demo, Turn
from harnessd.config.upkeep import Alerts, Backup
from harnessd.config.values import BadValue, Section
from harnessd.config.web import Web
from harnessd.errors import ConfigError


class Config(Section, frozen=True, kw_only=True):
    vertical: Annotated[str, Meta(min_length=1, description="Names this harness in report files.")] = (
        "default"
    )
    state_dir: Annotated[
        Path, Meta(description="Holds the database, the reports and the agent's folders.")
    ] = Path()
    runtime_dir: Annotated[Path, Meta(description="Holds the control sockets.")] = Path()
    idle_exit_seconds: Annotated[
        float,
        Meta(ge=0, description="A socket-activated daemon exits after this long with no work; 0 is never."),
    ] = 300
    events: Events = field(default_factory=Events)
    intake: Intake | None = None
    llm: Llm | None = None
    models: Models = field(default_factory=Models)
    turn: Turn = field(default_factory=Turn)
    tools: Tools = field(default_factory=Tools)
    projects: dict[str, Project] = {}
    mcp: dict[str, McpServer] = {}
    schedules: dict[str, Schedule] = {}
    claude: Claude = field(default_factory=Claude)
    transcription: Transcription | None = None
    telegram: Telegram | None = None
    telegram_fake: TelegramFake | None = None
    web: Web | None = None
    alerts: Alerts = field(default_factory=Alerts)
    backup: Backup = field(default_factory=Backup)
    demo: Demo = field(default_factory=Demo)
    path: Path | None = field(default=None, name="_path")

    def __post_init__(self) -> None:
        if self.llm:
            check_providers(self.llm, self.models)
        check_names(self.mcp, {name: project.mcp for name, project in self.projects.items()})
        check_schedules(self.schedules, self.projects, self.telegram.users if self.telegram else ())
        for name, project in self.projects.items():
            if project.task_class and project.task_class not in self.models.classes:
                problem = f"{project.task_class!r} is not in [models.classes]"
                raise BadValue(
                    problem, f"Use one of: {', '.join(self.models.classes)}", "task_class", f"projects.{name}"
                )

    @property
    def has_trackers(self) -> bool:
        return bool(self.events.sources() or self.events.rules or self.intake)

    @property
    def database_path(self) -> Path:
        return self.state_dir / "harnessd.db"

    @property
    def reports_dir(self) -> Path:
        return self.state_dir / "reports"

    @property
    def work_dir(self) -> Path:
        """The parent of the folders that the agent gets when `[turn] dirs` names none."""
        return self.state_dir / "work"

    @property
    def backups_dir(self) -> Path:
        return self.backup.dir or self.state_dir / "backups"

    @property
    def scratch_dir(self) -> Path:
        return self.state_dir / "scratch"

    @property
    def skills_dir(self) -> Path | None:
        """Beside the config, unless an agent works there: what it wrote would reach every other audience."""
        if not (self.path and (folder := self.path.parent / "skills").is_dir()):
            return None
        places = (folder.parent.resolve(), folder.resolve())
        return (
            None
            if any(each.is_relative_to(one.resolve()) for each in places for one in self.dirs)
            else folder
        )

    @property
    def conductor_socket(self) -> Path:
        return self.runtime_dir / places.CONDUCTOR_SOCKET

    @property
    def fake_socket(self) -> Path:
        return self.runtime_dir / places.FAKE_SOCKET

    @property
    def dirs(self) -> tuple[Path, ...]:
        """All the directories that the agent may be given."""
        of_projects = (project.dir for project in self.projects.values() if project.dir)
        return tuple(dict.fromkeys((*self.turn.dirs, *of_projects)))

    @property
    def read_only_paths(self) -> set[Path]:
        """What any project's commands may read."""
        tools = (self.tools, *(project.tools for project in self.projects.values()))
        return {path for each in tools for path in each.sandbox.read_only}

    @property
    def only_for_servers(self) -> tuple[Path, ...]:
        """The MCP servers' paths that lie inside the agent's own, and so have to be hidden from it."""
        given = [path for server in self.mcp.values() for path in server.paths]
        agents = [path.resolve() for path in (*self.dirs, *self.read_only_paths)] if given else []
        return tuple(
            path
            for path in given
            if any(map(path.resolve().is_relative_to, agents))
            and not any(own.is_relative_to(path.resolve()) for own in agents)
        )

    def project_in(self, directory: Path | None) -> str:
        """The name of the first project with this directory, or nothing."""
        return next((name for name, each in self.projects.items() if directory and each.dir == directory), "")

    def project_for(self, source: str, repo: str | None) -> str:
        """The name of the first project that covers this service's subject, or nothing."""
        for name, each in self.projects.items():
            if each.covers(source, repo):
                return name
        return ""

    def within(self, project: str) -> "Config":
        """With that project's [turn] and [tools], and its task class as the default. Without one, as it is."""
        if not project:
            return self
        if not (own := self.projects.get(project)):
            raise ConfigError(
                f"there is no [projects.{project}]", f"Known: {', '.join(self.projects) or 'none'}"
            )
        models = replace(self.models, default_class=own.task_class or self.models.default_class)
        return replace(self, turn=own.turn, tools=own.tools, models=models)

    def secret_refs(self) -> list[SecretRef]:
        return list(_secret_refs(self))

    def runtime_secrets(self) -> list[SecretRef]:
        return list(_secret_refs(self._runtime_section))

    def transcription_secrets(self) -> list[SecretRef]:
        return list(_secret_refs(self.transcription and self.transcription.provider(self.llm)))

    def runtime_paths(self) -> list[str]:
        """The program and the paths that the runtime needs on the host."""
        section = self._runtime_section
        return [section.program, *map(str, section.read_only)] if isinstance(section, Claude) else []

    @property
    def _runtime_section(self) -> Llm | Claude | None:
        return self.claude if self.turn.runtime == "claude" else self.llm


def _secret_refs(*values: object) -> Iterator[SecretRef]:
    for value in values:
        if isinstance(value, SecretRef):
            yield value
        elif isinstance(value, Section):
            yield from _secret_refs(*msgspec.structs.astuple(value))
        elif isinstance(value, dict):
            yield from _secret_refs(*value.values())
        elif isinstance(value, tuple):
            yield from _secret_refs(*value)
