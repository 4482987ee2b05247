"""Taps, inline queries and checkouts: a user asks, and the bot has one chance to answer."""

import secrets
from collections.abc import Callable

import msgspec

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.rules.games import game_content
from harnessd.telegram_fake.state.file_records import Game
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject
from harnessd.telegram_fake.state.query_records import CachedAnswer, InlineMessage, InlineResult, Query
from harnessd.telegram_fake.state.records import Bot, Chat, Place, Post
from harnessd.telegram_fake.state.world import World

SHOWN_ANSWERS = 20


def ask(world: World, query: Query, fields: JsonObject) -> str:
    """The bot hears nothing of a query whose answer is cached."""
    for key in (f"{query.cache_key} {query.user}", f"{query.cache_key} all") if query.cache_key else ():
        if (cached := world.storage.get(CachedAnswer, key)) and world.now() < cached.until:
            query.results = cached.results
            settle(world, query, cached.answer | {"cached": True})
            return str(query.key)
    world.storage.save(query)
    if isinstance(message := fields.get("message"), ApiMessage):
        fields = fields | {"message": message.for_bots()}
    update = {"id": query.key, "from": world.user(query.user)} | fields
    world.emit(world.bot(query.bot), f"{query.kind}_query", update, f"{query.kind}:{query.user}")
    return str(query.key)


def open_query(world: World, bot: Bot, kind: str, query_id: str) -> Query:
    """A tap may have been answered already: Telegram accepts a second answer, and shows nothing of it."""
    query = world.storage.get(Query, query_id)
    if (
        query is None
        or (query.kind, query.bot) != (kind, bot.key)
        or (query.is_answered and kind != "callback")
        or world.now() > (query.expires if kind == "web_app" else query.asked + world.settings.answer_seconds)
    ):
        raise BadRequest("query is too old and response timeout expired or query ID is invalid")
    return query


def settle(world: World, query: Query, answer: JsonObject) -> None:
    query.is_answered, query.answer = True, answer
    world.storage.save(query)
    if query.kind == "callback" and (chat := world.storage.get(Chat, query.place.chat)):
        shown = {"query_id": query.key, "message_id": query.place.message_id} | answer
        chat.answers = [*chat.answers, shown][-SHOWN_ANSWERS:]
        world.storage.save(chat)


def cache_answer(world: World, query: Query, seconds: int, *, is_personal: bool) -> None:
    if seconds and query.cache_key and query.answer:
        key = f"{query.cache_key} {query.user if is_personal else 'all'}"
        world.storage.save(CachedAnswer(key, query.answer, query.results, world.now() + seconds))


def send_result(
    world: World, chat: Chat, bot: Bot, result: InlineResult, send: Callable[[ApiMessage], Post]
) -> Post:
    """Send an inline result in a user's name. One with a keyboard gets an id by which the bot can edit it."""
    message = msgspec.structs.replace(result.message, via_bot=bot.user)
    if result.game and (game := world.storage.get(Game, result.game)):
        message.replace_content(game_content(world, game, chat))
    post = send(message)
    post.invoice, post.game = result.invoice, result.game
    if message.reply_markup:
        post.inline_id = secrets.token_urlsafe(20)
        world.storage.save(InlineMessage(post.inline_id, bot.key, Place(chat.key, message.message_id)))
    return post
