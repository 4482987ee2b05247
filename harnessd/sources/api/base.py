"""What the conductor needs from any service."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection
from typing import Self

import msgspec

from harnessd.config.sources import Intake, Source
from harnessd.sources.api.http import Http
from harnessd.sources.api.polls import ReadIssues
from harnessd.store.event import Account, Event

SIGNATURE = re.compile(r"harnessd reply [0-9a-f]{12}")


class Reply(msgspec.Struct, frozen=True):
    to: Event
    text: str
    key: str  # twelve hex digits, different for each reply

    @property
    def signature(self) -> str:
        """Posted with the text. No service takes an idempotency key, so this is what a retry looks for."""
        return f"harnessd reply {self.key}"


class ServiceApi(ABC):
    """Every method may raise ServiceError."""

    longest_text: int  # in characters, with room left for the signature

    def __init__(self, http: Http) -> None:
        self.http = http
        self._read = ReadIssues(http)

    @classmethod
    def configured(cls, settings: Source, intake: Intake | None) -> Self | None:
        """None if the settings give no access. `intake` is given if it names the same site."""
        connect: Callable[..., Self] = cls
        return connect(settings) if settings.token else None

    @abstractmethod
    async def account(self) -> Account: ...

    @abstractmethod
    def changes(self, since: float, known_repos: Collection[str]) -> AsyncIterator[list[Event]]:
        """What was done at or after `since`, a few requests' worth at a time. Each subject's is in order."""

    @abstractmethod
    async def post(self, reply: Reply) -> None: ...

    @abstractmethod
    async def has_posted(self, reply: Reply) -> bool: ...

    async def complete(self, event: Event) -> Event:
        """The event, with what a turn needs and its webhook leaves out."""
        return event

    async def login_of(self, user_id: str) -> str:
        """For a service whose payloads name a user by id alone. Empty if it will not say."""
        return ""


def iso(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
