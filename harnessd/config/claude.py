"""[claude]: Claude Code as the runtime."""

from typing import Annotated

from msgspec import Meta

from harnessd.config.values import Section


class Claude(Section, frozen=True, kw_only=True):
    program: Annotated[str, Meta(description="The Claude Code program.")] = "claude"
