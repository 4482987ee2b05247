"""The control calls that set the scene: bots, users, faults and the clock."""

import math
from typing import Any, TypeVar

import msgspec
from asyncvarlink import varlinkmethod

from harnessd.telegram_fake.control.base import ControlCalls
from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.server import faults
from harnessd.telegram_fake.state.records import Fault
from harnessd.telegram_fake.user.groups import checked_username
from harnessd.telegram_fake.user.seat import Who
from harnessd.telegram_fake.wire.tokens import read_token

# Keeps dates within 32 bits.
MAX_CLOCK_OFFSET_SECONDS = 5 * 366 * 86_400

S = TypeVar("S", bound=msgspec.Struct)


class Arranging(ControlCalls):
    @varlinkmethod(return_parameter="fault", allow_foreign=True)
    async def Fault(
        self,
        method: str,
        delay_ms: int = 0,
        status: int = 0,
        retry_after: int = 0,
        description: str = "",
        drop: str = "",
        result: str = "",
        times: int | None = None,
        chat: int | None = None,
        bot: int | None = None,
    ) -> Any:
        """For every bot and chat, unless one is given. `result` is a scripted reply, as JSON text."""
        async with self._changing():
            fault = Fault(method, bot, chat, delay_ms, status, retry_after, description, drop, result, times)
            return msgspec.to_builtins(faults.add_fault(self._world.storage, fault))

    @varlinkmethod(return_parameter="faults", allow_foreign=True)
    def Faults(self) -> list[Any]:
        return self._world.storage.ledger.faults

    @varlinkmethod
    async def ClearFaults(self, method: str | None = None) -> None:
        async with self._changing():
            faults.clear_faults(self._world.storage, method)

    @varlinkmethod(return_parameter="bot", allow_foreign=True)
    async def SetBot(
        self,
        bot: int | None = None,
        username: str | None = None,
        first_name: str | None = None,
        privacy: bool | None = None,
        inline: bool | None = None,
        token: str | None = None,
    ) -> Any:
        """What BotFather sets. With `token`, every other token of that bot gets 401."""
        async with self._changing():
            pinned = read_token(token) if token else None
            if pinned and bot not in (None, pinned.bot_id):
                raise Impossible(f"that token is not one of bot {bot}")
            username = username and checked_username(username)
            chosen = Who.of(None, None, pinned.bot_id if pinned else bot).take_bot(self._world)
            chosen.user = _changed(chosen.user, username=username or None, first_name=first_name or None)
            digest = pinned.digest if pinned else token
            chosen = _changed(chosen, privacy=privacy, inline=inline, token_digest=digest)
            self._world.storage.save(chosen)
        return chosen.user.as_json() | {"privacy": chosen.privacy, "inline": chosen.inline}

    @varlinkmethod(return_parameter="user", allow_foreign=True)
    async def SetUser(
        self,
        user: int | None = None,
        first_name: str | None = None,
        last_name: str | None = None,
        username: str | None = None,
        language_code: str | None = None,
        deactivated: bool | None = None,
    ) -> Any:
        """A new user is known to bots, but has started none."""
        user_id, username = Who.of(None, user, None).user_id, username and checked_username(username)
        async with self._changing():
            person = self._world.person(user_id) or self._world.add_person(user_id)
            names = {"first_name": first_name or None, "last_name": last_name, "username": username}
            renamed = _changed(person.user, language_code=language_code, **names)
            person = _changed(person, user=renamed, deactivated=deactivated)
            self._world.storage.save(person)
        return person.user.as_json() | {"deactivated": person.deactivated}

    @varlinkmethod
    async def Throttle(self, enabled: bool) -> None:
        """Outranks the config until the next reset."""
        async with self._changing():
            self._world.storage.ledger.throttle = enabled
            self._world.storage.save_ledger()

    @varlinkmethod(return_parameter="now")
    async def Advance(self, seconds: float) -> float:
        """Move the fake's clock, by which messages age and queries, bans and updates expire."""
        ledger = self._world.storage.ledger
        if not (math.isfinite(seconds) and 0 <= seconds <= MAX_CLOCK_OFFSET_SECONDS - ledger.clock_offset):
            raise Impossible("the clock moves only forwards, and by five years at most")
        async with self._changing():
            ledger.clock_offset += seconds
            self._world.storage.save_ledger()
        return self._world.now()

    @varlinkmethod
    async def Reset(self) -> None:
        async with self._changing():
            self._world.reset()


def _changed(struct: S, **changes: object) -> S:
    return msgspec.structs.replace(
        struct, **{name: value for name, value in changes.items() if value is not None}
    )
