"""[tools]: the gate's rules and the sandbox."""

from typing import Annotated, Literal

from msgspec import Meta, field

from harnessd.config.values import Section

Mode = Literal["default", "plan", "edit", "auto"]


class Bash(Section, frozen=True, kw_only=True):
    allow: Annotated[tuple[str, ...], Meta(description="Commands that run without asking.")] = ()
    deny: Annotated[tuple[str, ...], Meta(description="Commands that never run.")] = ()
    timeout_seconds: Annotated[float, Meta(gt=0, description="How long one command may run.")] = 120


class Tools(Section, frozen=True, kw_only=True):
    bash: Bash = field(default_factory=Bash)
