"""Each configured service: its policy, its API, and the agent's account there."""

import asyncio
import hashlib
import pkgutil
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from harnessd.conductor.trackers.wording import Standing
from harnessd.config import Config
from harnessd.config.sources import Source
from harnessd.errors import HarnessError, StoreUnavailable
from harnessd.service import log
from harnessd.sources.api.base import ServiceApi
from harnessd.sources.api.forge import ForgeApi
from harnessd.sources.api.http import ServiceError
from harnessd.sources.decision import Policy
from harnessd.sources.kind import SourceKind
from harnessd.sources.kinds import KINDS
from harnessd.sources.sites import home_site, intake_site
from harnessd.store import Database, audit, events
from harnessd.store.event import Account, Event
from harnessd.waiting import backoff, retry

_UNCONFIRMED = "the agent's account is not confirmed"


class Link:
    """Resolves the service's token on construction."""

    def __init__(self, name: str, config: Config) -> None:
        self.name = name
        self.kind = KINDS[name]
        self.policy = Policy(name, config)
        self.settings = self.policy.settings
        self.site = home_site(config, name)
        self.api = _api(self.kind, self.settings, config) if name in config.events.sources() else None
        self.polls = bool(self.api and self.settings.poll_seconds)
        self._started_at = time.time()
        self._credential = _fingerprint(self.site, self.settings)
        self.account = self.policy.presumed_account
        self.confirmed = asyncio.Event()  # set once the service has named the account to this process
        self.problems: dict[str, str] = {}  # by the work that each holds up
        self._failures: Counter[str] = Counter()

    @property
    def lacks_account(self) -> bool:
        """Until it is known, the agent could mistake its own words for a request."""
        return self.settings.token is not None and self.account is None

    @property
    def login(self) -> str:
        return self.account.login if self.account else ""

    def api_for(self, event: Event) -> ServiceApi | None:
        """None for an event from a site other than the configured one, where its number means something else."""
        return self.api if event.site == self.site and event.number is not None else None

    def answers(self, event: Event) -> bool:
        return self.settings.token is not None and self.api_for(event) is not None

    def may_be_answered(self, event: Event) -> bool:
        """Whether it is older than this process. The database may since have been restored to before its answer."""
        if event.is_finding:
            return True  # it is dated when the conductor finds it, which a restore makes it do again
        offset = self.api.http.clock_offset if self.api else 0
        return (event.occurred_at or 0) < self._started_at + offset

    def standing(self, event: Event, login: str, user_id: str = "") -> Standing:
        """That of somebody who wrote in the event's repository or project."""
        theirs = msgspec.structs.replace(event, verb="commented", login=login, user_id=user_id)
        if self.account and self.account.did(theirs):
            return "own"
        return "actor" if self.policy.trusts(theirs) else "stranger"

    def forge_for(self, event: Event) -> ForgeApi | None:
        api = self.api_for(event)
        return api if isinstance(api, ForgeApi) and event.repo else None

    async def with_login(self, event: Event) -> Event:
        """The event, with its actor's login if it takes the API to tell whether that is one of `actors`."""
        if (api := self.api_for(event)) and self.policy.lacks_login(event):
            return msgspec.structs.replace(event, login=await api.login_of(event.user_id))
        return event

    async def with_author(self, event: Event) -> Event:
        """Likewise for the subject's author."""
        theirs = msgspec.structs.replace(event, login=event.author, user_id=event.author_id)
        return msgspec.structs.replace(event, author=(await self.with_login(theirs)).login)

    def recall_account(self, db: Database) -> None:
        if self.settings.token:
            with db.read() as connection:
                self._set_account(events.account(connection, self.name, self._credential))

    async def learn_account(self, db: Database, learnt: Callable[[], None]) -> None:
        """Ask until the service answers."""

        async def ask() -> None:
            try:
                if self.api and self.settings.token:
                    await self._store_account(db, await self.api.account())
            except HarnessError as error:
                self.report(_UNCONFIRMED, error)
                with suppress(StoreUnavailable):
                    await self._store_account(db, self.account)  # forgets one that came from an earlier token
                raise

        await retry(ask, when=lambda error: True, first=1, longest=60)
        self.problems.pop(_UNCONFIRMED, None)
        self.confirmed.set()
        learnt()

    async def attempt(
        self, work: str, step: Callable[[], Awaitable[float | None]], longest: float
    ) -> float | None:
        """Run a step that gives the seconds until it is next due. While the service fails, back off instead."""
        try:
            seconds = await step()
        except ServiceError as error:
            self.report(work, error)
            self._failures[work] += 1
            return max(longest if error.permanent else 0, backoff(self._failures[work], 1, longest, error))
        del self._failures[work]
        self.problems.pop(work, None)
        return seconds

    def report(self, work: str, error: HarnessError) -> None:
        """Keep a problem for `status`, and log it when it is new."""
        if self.problems.get(work) != str(error):
            log.warning(f"{work}: {error}", source=self.name)
        self.problems[work] = str(error)

    async def _store_account(self, db: Database, account: Account | None) -> None:
        async with db.write() as connection:
            if account and account != self.account:
                audit.record(connection, "account.learnt", source=self.name, login=account.login)
            events.set_account(connection, self.name, self.site, self._credential, account)
        self._set_account(account)

    def _set_account(self, account: Account | None) -> None:
        self.account = account
        if self.api:
            self.api.http.account = account


def links_of(config: Config) -> dict[str, Link]:
    """Also for services that are not configured: their stored events are then passed over, as they have no actors."""
    return {name: Link(name, config) for name in KINDS}


def _fingerprint(site: str, settings: Source) -> str:
    named = (site, settings.token and settings.token.resolve(), getattr(settings, "username", ""))
    return hashlib.sha256(repr(named).encode()).hexdigest()[:16]


def _api(kind: SourceKind, settings: Source, config: Config) -> ServiceApi | None:
    api: type[ServiceApi] = pkgutil.resolve_name(kind.api)
    same_site = kind.has_intake and intake_site(config) == home_site(config, kind.name)
    return api.configured(settings, config.intake if same_site else None)
