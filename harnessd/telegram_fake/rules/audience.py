"""Whom a message reaches: the bots that hear it, and the users who get its selective keyboard."""

from collections.abc import Iterable

from harnessd.telegram_fake.markup import covered_text
from harnessd.telegram_fake.state.objects import CONTENT_KINDS, ApiMessage
from harnessd.telegram_fake.state.records import Bot, Chat, Post
from harnessd.telegram_fake.state.world import World


def hears(chat: Chat, bot: Bot, post: Post) -> bool:
    is_own = post.by_bot and post.author == bot.key
    if post.kind not in CONTENT_KINDS:
        return not (is_own and post.kind == "new_chat_members")
    if post.by_bot:
        return chat.type == "channel" and not is_own
    if chat.type in ("private", "channel") or not bot.privacy or chat.members[bot.key].is_admin:
        return True
    return _is_meant_for(chat, bot, post.message)


def _is_meant_for(chat: Chat, bot: Bot, message: ApiMessage) -> bool:
    """What privacy mode lets through."""
    replied = message.reply_to_message
    if (
        replied
        and replied.sender
        and replied.sender.is_bot
        and not (replied.forum_topic_created or replied.sender_chat)
    ):
        return replied.sender.id == bot.key
    if message.via_bot and message.via_bot.id == bot.key:
        return True
    first = next(iter(message.entities or message.caption_entities or ()), None)
    if first is None or first.type != "bot_command" or first.offset:
        return False
    addressee = covered_text(message.text or message.caption, first).partition("@")[2]
    if addressee:
        return addressee.lower() == bot.user.username.lower()
    last_speaker = chat.members.get(chat.last_bot)
    return chat.last_bot == bot.key or not (last_speaker and last_speaker.is_present)


def addressees(world: World, chat: Chat, message: ApiMessage) -> Iterable[int]:
    """Those whom a selective keyboard is for: the mentioned, and the author of what is answered."""
    names = set()
    for entity in message.entities or message.caption_entities or ():
        if entity.user:
            yield entity.user["id"]
        elif entity.type == "mention":
            names.add(covered_text(message.text or message.caption, entity)[1:].lower())
    for user in map(world.user, chat.members if names else ()):
        if user and user.username.lower() in names:
            yield user.id
    if message.reply_to_message and message.reply_to_message.sender:
        yield message.reply_to_message.sender.id
