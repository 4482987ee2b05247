"""The whole of harness.toml."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, field

from harnessd import places
from harnessd.config.chat import Telegram
from harnessd.config.claude import Claude
from harnessd.config.fake import TelegramFake
from harnessd.config.model import Llm, Models, check_providers
from harnessd.config.secrets import SecretRef
from harnessd.config.sources import Events, Intake
from harnessd.config.tools import Tools
from harnessd.config.turn import Demo, Turn
from harnessd.config.values import Section
from harnessd.config.web import Web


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
    claude: Claude = field(default_factory=Claude)
    telegram: Telegram | None = None
    telegram_fake: TelegramFake | None = None
    web: Web | None = None
    demo: Demo = field(default_factory=Demo)
    path: Path | None = field(default=None, name="_path")

    def __post_init__(self) -> None:
        if self.llm:
            check_providers(self.llm, self.models)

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
    def scratch_dir(self) -> Path:
        return self.state_dir / "scratch"

    @property
    def conductor_socket(self) -> Path:
        return self.runtime_dir / places.CONDUCTOR_SOCKET

    @property
    def fake_socket(self) -> Path:
        return self.runtime_dir / places.FAKE_SOCKET

    def secret_refs(self) -> list[SecretRef]:
        return list(_secret_refs(self))

    def runtime_secrets(self) -> list[SecretRef]:
        return list(_secret_refs(self._runtime_section))

    def runtime_paths(self) -> list[str]:
        """The program and the paths that the runtime needs on the host."""
        section = self._runtime_section
        return [section.program, *map(str, section.read_only)] if isinstance(section, Claude) else []

    @property
    def _runtime_section(self) -> Llm | Claude | None:
        return self.claude if self.turn.runtime == "claude" else self.llm


def _secret_refs(value: object) -> Iterator[SecretRef]:
    if isinstance(value, SecretRef):
        yield value
    elif isinstance(value, Section):
        yield from _secret_refs(msgspec.structs.astuple(value))
    elif isinstance(value, dict):
        yield from _secret_refs(tuple(value.values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _secret_refs(item)
