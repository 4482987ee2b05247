"""[events] and [intake]: the trackers and forums."""

from typing import Annotated

from msgspec import Meta

from harnessd.config.secrets import SecretRef
from harnessd.config.values import Address, Section, Url


class Source(Section, frozen=True, kw_only=True):
    secret: Annotated[SecretRef | None, Meta(description="Verifies this service's webhooks.")] = None
    actors: Annotated[tuple[str | int, ...], Meta(description='Who may start a turn; "*" is anyone.')] = ()


class Events(Section, frozen=True, kw_only=True):
    listen: Annotated[Address, Meta(description="Where webhooks arrive.")] = Address(":4100")
    gitea: Source | None = None


class Intake(Section, frozen=True, kw_only=True):
    url: Annotated[Url, Meta(description="The Redmine site.")]
    key: Annotated[SecretRef, Meta(description="Its API key.")]
