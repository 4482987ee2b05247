"""[claude]: Claude Code as the runtime."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from harnessd.config.secrets import SecretRef
from harnessd.config.values import BadValue, Section, Url, check_variables


class Claude(Section, frozen=True, kw_only=True):
    program: Annotated[
        str, Meta(min_length=1, description="The Claude Code program: a name on PATH, or a path.")
    ] = "claude"
    token: Annotated[
        SecretRef | None, Meta(description="What `claude setup-token` printed, in place of a login.")
    ] = None
    key: Annotated[SecretRef | None, Meta(description="An Anthropic API key, in place of a login.")] = None
    base_url: Annotated[Url | None, Meta(description="Another endpoint that speaks Anthropic's API.")] = None
    env: Annotated[
        dict[str, str], Meta(description="Variables for Claude, such as HTTPS_PROXY. It inherits none.")
    ] = {}
    read_only: Annotated[
        tuple[Path, ...], Meta(description="Further paths that Claude needs, such as a CA certificate.")
    ] = ()
    start_timeout_seconds: Annotated[
        float, Meta(gt=0, description="How long Claude may take to start, or to accept a message.")
    ] = 30
    idle_seconds: Annotated[float, Meta(ge=0, description="A pane closes after this long unused.")] = 600
    max_idle_panes: Annotated[
        int, Meta(ge=0, description="Beyond this many unused panes, the oldest closes.")
    ] = 8

    def __post_init__(self) -> None:
        if self.token and self.key:
            raise BadValue("both token and key are set", "Keep one of them", "key")
        check_variables(self.env)
