"""The control calls that look and wait."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, cast

import msgspec
from asyncvarlink import varlinkmethod

from harnessd.errors import HarnessError
from harnessd.store.fake import CallFilter
from harnessd.telegram_fake.control.replies import CallsReply, FileReply, InfoReply, MessageReply, StateReply
from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.state.objects import JsonObject
from harnessd.telegram_fake.state.query_records import Query
from harnessd.telegram_fake.state.records import DEFAULT_USER, Bot, Chat, Person, Post
from harnessd.telegram_fake.state.storage import Batch
from harnessd.telegram_fake.state.world import World
from harnessd.telegram_fake.user import views
from harnessd.telegram_fake.user.seat import Who
from harnessd.waiting import wait_at_most

PAGE = 1000
MAX_PAGE = 100_000
MAX_WAIT_SECONDS = 366 * 86_400
# A watcher of a busy chat gets its changes this far apart, rather than costing a query on every commit.
_COALESCE_SECONDS = 0.01


class Looking:
    def __init__(self, world: World, url: str, control_url: str | None) -> None:
        self.world = world
        self._url = url
        self._control_url = control_url

    @varlinkmethod(allow_foreign=True)
    def Info(self) -> InfoReply:
        world = self.world
        bots = [
            bot.user.as_json()
            | {
                "webhook": bool(bot.webhook),
                "polling": bot.key in world.inboxes.polls,
                "pending_updates": len(world.inboxes.pending(bot.key, world.now())),
            }
            for bot in world.storage.every(Bot)
            if bot.key
        ]
        return {
            "url": self._url,
            "control_url": self._control_url,
            "throttle": world.throttled,
            "bot": world.default_bot_id() or None,
            "bots": bots,
        }

    @varlinkmethod(return_parameter="chats", allow_foreign=True)
    def Chats(self, bot: int | None = None) -> list[Any]:
        world = self.world
        known = world.storage.get(Bot, Who.of(None, None, bot).bot_id(world))
        return [
            views.chat_listing(world, chat)
            for chat in sorted(world.storage.every(Chat), key=lambda chat: chat.serial)
            if known and (chat.box == known.box if chat.type == "private" else known.key in chat.members)
        ]

    @varlinkmethod(return_parameter="users", allow_foreign=True)
    def Users(self) -> list[Any]:
        self.world.person(DEFAULT_USER)
        return [person.user for person in self.world.storage.every(Person) if not person.deactivated]

    @varlinkmethod(return_parameter="profile", allow_foreign=True)
    def Profile(self, user: int | None = None) -> Any:
        """What a user's profile shows: bio, gifts, music and stories."""
        return views.profile_view(self.world, Who.of(None, user, None).user_id)

    @varlinkmethod(return_parameter="seq", delay_generator=False)
    async def Changes(self) -> AsyncIterator[int]:
        """The timeline's last sequence number now, and again after any change to the fake."""
        with self._watching(lambda batch: True) as changed:
            while True:
                yield self.world.storage.ledger.last_seq
                await asyncio.sleep(_COALESCE_SECONDS)
                await _next_change(changed)

    @varlinkmethod(allow_foreign=True)
    def State(
        self, limit: int = PAGE, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> StateReply:
        return self._state(Who.of(chat, user, bot), limit)

    @varlinkmethod(allow_foreign=True, delay_generator=False)
    async def WatchState(
        self, limit: int = PAGE, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> AsyncIterator[StateReply]:
        """The state now, and again after each change."""
        who, world, shown = Who.of(chat, user, bot), self.world, b""
        with self._watching(lambda batch: True) as changed:
            while True:
                state = self._state(who, limit)
                if (encoded := msgspec.json.encode(state)) != shown:
                    shown = encoded
                    yield state
                await asyncio.sleep(_COALESCE_SECONDS)
                await _next_change(changed, views.seconds_until_it_fades(world, who.find_chat(world)))

    @varlinkmethod(allow_foreign=True)
    def Message(
        self, message_id: int, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> MessageReply:
        who = Who.of(chat, user, bot)
        found, post = who.find_post(self.world, message_id)
        return {"message": views.message_view(self.world, found, post, who.user_id), "raw": post.message}

    @varlinkmethod(return_parameter="buttons", allow_foreign=True)
    def Buttons(
        self, message_id: int, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> list[Any]:
        who = Who.of(chat, user, bot)
        return list(
            views.message_view(self.world, *who.find_post(self.world, message_id), who.user_id)["buttons"]
        )

    @varlinkmethod(return_parameter="message", allow_foreign=True)
    async def Wait(
        self,
        text: str,
        timeout: float = 10.0,
        after: int = 0,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Any:
        """A bot's message that shows `text` now or comes to; null if none does in time."""
        who, world = Who.of(chat, user, bot), self.world

        def shows(post: Post) -> bool:
            message = post.message
            is_wanted = post.by_bot and who.named_bot in (None, post.author) and message.message_id > after
            return is_wanted and post.is_shown_to(who.user_id) and text in message.words()

        def note(batch: Batch) -> bool:
            if batch.posts and (there := who.find_chat(world)):
                fresh = (post for post in batch.posts.values() if post.chat == there.serial and shows(post))
                seen.extend(views.message_view(world, there, post, who.user_id) for post in fresh)
            return bool(seen)

        if there := who.find_chat(world):
            for post in filter(shows, islice(world.storage.history(there, 100), PAGE)):
                return views.message_view(world, there, post, who.user_id)
        seen: list[JsonObject] = []
        await self._until(note, lambda: bool(seen), timeout)
        return seen[0] if seen else None

    @varlinkmethod(return_parameter="listening")
    async def WaitForBot(self, timeout: float = 10.0, since: float = 0.0, bot: int | None = None) -> bool:
        """Whether the bot has polled after the Unix time `since` or has a webhook, and so will drop no updates."""
        who, world = Who.of(None, None, bot), self.world

        def is_listening() -> bool:
            bot_id = who.bot_id(world)
            return world.pollers.get(bot_id, 0) > since or bot_id in world.storage.ledger.webhook_bots

        await self._until(lambda batch: True, is_listening, timeout)
        return is_listening()

    @varlinkmethod(return_parameter="answer", allow_foreign=True)
    async def Answer(self, query_id: str, timeout: float = 10.0) -> Any:
        """The bot's answer to a tap, an inline query or a checkout; null if none comes in time."""

        def answer() -> JsonObject | None:
            query = self.world.storage.get(Query, query_id)
            if query is None:
                raise Impossible(f"there is no query {query_id}")
            return query.answer

        await self._until(lambda batch: (Query, query_id) in batch.records, lambda: bool(answer()), timeout)
        return answer()

    @varlinkmethod(allow_foreign=True)
    def Calls(
        self,
        since: int = 0,
        limit: int = PAGE,
        newest: bool = False,
        errors: bool = False,
        all_bots: bool = False,
        chat: int | None = None,
        bot: int | None = None,
    ) -> CallsReply:
        """A page of the timeline after `since`: the first `limit` calls, or the `newest`."""
        return self._page(self._filter(errors, all_bots, chat, bot), since, limit, newest)

    @varlinkmethod(allow_foreign=True, delay_generator=False)
    async def Follow(
        self,
        since: int | None = None,
        errors: bool = False,
        all_bots: bool = False,
        chat: int | None = None,
        bot: int | None = None,
    ) -> AsyncIterator[CallsReply]:
        """The calls after `since`, then each as it is made. New ones are any bot's, unless one is named."""
        wanted = self._filter(errors, all_bots, chat, bot)
        with self._watching(lambda batch: batch.calls) as changed:
            page = self._page(wanted, self.world.storage.ledger.last_seq if since is None else since)
            yield page
            while True:
                if not page["more"]:
                    await _next_change(changed)
                    wanted = wanted._replace(bot=bot)
                page = self._page(wanted, page["calls"][-1]["seq"] if page["more"] else page["seq"])
                if page["calls"]:
                    yield page

    @varlinkmethod(return_parameter="faults", allow_foreign=True)
    def Faults(self) -> list[Any]:
        return self.world.storage.ledger.faults

    @varlinkmethod
    def Download(self, file_id: str) -> FileReply:
        file = self.world.files.by_id(file_id)
        try:
            if file:
                data = base64.b64encode(self.world.files.path(file).read_bytes()).decode()
                return {"name": file.name, "mime_type": file.mime_type, "data": data}
        except FileNotFoundError:
            pass
        raise Impossible("there is no file with that id")

    def _state(self, who: Who, limit: int) -> StateReply:
        return cast(StateReply, views.state_view(self.world, who, _checked_limit(limit)))

    def _filter(self, errors: bool, all_bots: bool, chat: int | None, bot: int | None) -> CallFilter:
        bot_id = Who.of(chat, None, bot).bot_id(self.world)
        with_strays = bot is None and self.world.storage.ledger.stray_errors > 0
        return CallFilter(None if all_bots else bot_id, with_strays, chat, errors)

    def _page(self, wanted: CallFilter, since: int, limit: int = PAGE, newest: bool = False) -> CallsReply:
        storage = self.world.storage
        since = max(0, min(since, storage.ledger.last_seq))
        rows, more = storage.calls(wanted, since, _checked_limit(limit), newest)
        calls = list(map(views.call_view, rows))
        seq, resets = storage.ledger.last_seq, storage.ledger.resets
        return {"calls": calls, "more": more, "seq": seq, "resets": resets, "bot": wanted.bot or None}

    @contextmanager
    def _watching(self, matters: Callable[[Batch], object]) -> Iterator[asyncio.Event]:
        """An event that is set by each commit for which `matters` is true, and by a reset or a stop."""
        changed = asyncio.Event()

        def on_commit(batch: Batch) -> None:
            if matters(batch) or batch.wiped or self.world.stopping.is_set():
                changed.set()

        self.world.storage.on_commit.add(on_commit)
        try:
            yield changed
        finally:
            self.world.storage.on_commit.discard(on_commit)

    async def _until(
        self, matters: Callable[[Batch], bool], is_done: Callable[[], bool], seconds: float
    ) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + max(0.0, min(seconds, MAX_WAIT_SECONDS))
        with self._watching(matters) as changed:
            while not is_done():
                if self.world.stopping.is_set():
                    raise HarnessError("telegram-fake is stopping", "Try again once it is back")
                if not await _next_change(changed, deadline - loop.time()):
                    return


async def _next_change(changed: asyncio.Event, seconds: float | None = None) -> bool:
    """False if the time ran out first."""
    await wait_at_most(changed, seconds)
    happened = changed.is_set()
    changed.clear()
    return happened


def _checked_limit(limit: int) -> int:
    if not 0 <= limit <= MAX_PAGE:
        raise Impossible(f"the limit must be from 0 to {MAX_PAGE}")
    return limit
