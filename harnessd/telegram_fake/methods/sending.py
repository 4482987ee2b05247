"""Shared by the methods that send: the chat and topic, the message replied to, and the bot's rights."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from harnessd.telegram_fake.errors import BadRequest, NotEmulated
from harnessd.telegram_fake.markup import Formatted, utf16_length
from harnessd.telegram_fake.methods.call import Call
from harnessd.telegram_fake.methods.contents import read_markup
from harnessd.telegram_fake.rules.keyboards import check_keyboard, read_keyboard
from harnessd.telegram_fake.rules.polls import track
from harnessd.telegram_fake.rules.posting import GENERAL_TOPIC, origin_of, publish, show_keyboard, thread
from harnessd.telegram_fake.rules.rights import NEEDED_TO_SEND
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject
from harnessd.telegram_fake.state.records import Chat, Keyboard, Post
from harnessd.telegram_fake.wire.arguments import Fields, Params

MAX_QUOTE_CHARACTERS = 1024
_REPLY_ARGUMENTS = frozenset({"reply_parameters", "reply_to_message_id"})
# Ignoring one of these would send a different message from the one that was asked for.
UNEMULATED_ARGUMENTS = frozenset(
    {
        "business_connection_id",
        "direct_messages_topic_id",
        "ephemeral_message_parameters",
        "receiver_user_id",
        "rich_message",
        "suggested_post_parameters",
    }
)


class _Reply(NamedTuple):
    message_id: int
    is_optional: bool
    chat: str = ""
    quote: Formatted | None = None


@dataclass(slots=True)
class Target:
    chat: Chat
    keyboard: Keyboard | None
    topic: int = 0
    replied: Post | None = None
    quote: JsonObject | None = None


def refuse_unemulated(params: Params) -> None:
    if not UNEMULATED_ARGUMENTS.isdisjoint(params.values):
        for name in sorted(filter(params.has, UNEMULATED_ARGUMENTS)):
            raise NotEmulated(name)


def find_target(call: Call, *, with_keyboard: bool = True) -> Target:
    params = call.params
    refuse_unemulated(params)
    reply = None if _REPLY_ARGUMENTS.isdisjoint(params.values) else _read_reply(params)
    keyboard = read_keyboard(params) if with_keyboard and "reply_markup" in params.values else None
    target = Target(call.chat(), keyboard)
    if "message_thread_id" in params.values:
        target.topic = find_topic(call, target.chat)
    if reply and reply.message_id > 0:
        _resolve_reply(call, target, reply)
    return target


def find_topic(call: Call, chat: Chat) -> int:
    """Outside forums and private chats, `message_thread_id` is ignored."""
    topic = call.params.integer("message_thread_id")
    if topic <= 0 or not (chat.topics or chat.type == "private"):
        return 0
    if topic == GENERAL_TOPIC or topic not in chat.topics:
        raise BadRequest("message thread not found")
    return topic


def send(call: Call, target: Target, kind: str, content: ApiMessage) -> Post:
    admit(call, target, kind)
    return deliver(call, target, kind, content)


def admit(call: Call, target: Target, *kinds: str) -> None:
    """The last checks before messages of these kinds go out together."""
    chat = target.chat
    if chat.type != "private":
        _check_rights(call, target, kinds)
    if target.keyboard:
        target.keyboard = check_keyboard(target.keyboard, chat.type, for_invoice="invoice" in kinds)
    call.check_reachable(chat)
    call.count_against_flood_limits(chat)


def deliver(call: Call, target: Target, kind: str, message: ApiMessage) -> Post:
    world, chat, keyboard = call.world, target.chat, target.keyboard
    if target.topic or target.replied:
        _attach_reply(call, target, message)
    if keyboard and keyboard.kind == "inline":
        message.reply_markup = {"inline_keyboard": keyboard.rows}
    message.has_protected_content = call.params.flag("protect_content")
    if "message_effect_id" in call.params.values and chat.type == "private":
        message.effect_id = str(call.params.integer("message_effect_id", 64) or "")
    post = publish(world, chat, call.bot.user, kind, message)
    if keyboard and keyboard.kind != "inline":
        show_keyboard(world, chat, post, keyboard)
    if kind == "poll":
        track(world, chat, post)
    return post


def _check_rights(call: Call, target: Target, kinds: tuple[str, ...]) -> None:
    chat = target.chat
    if chat.type == "channel":
        call.need(chat, "can_post_messages", "need administrator rights in the channel chat")
        return
    for permission, noun in map(NEEDED_TO_SEND.__getitem__, kinds):
        call.need(chat, permission, f"not enough rights to send {noun} to the chat")
    replied = target.replied if target.replied and target.replied.chat == chat.serial else None
    topic = chat.topics.get(target.topic or (replied and replied.message.message_thread_id) or GENERAL_TOPIC)
    if topic and topic.closed and topic.creator != call.bot.key:
        call.need(chat, "can_manage_topics", "TOPIC_CLOSED")


def _read_reply(params: Params) -> _Reply | None:
    if "reply_parameters" not in params.values:
        return _Reply(params.integer("reply_to_message_id"), params.flag("allow_sending_without_reply"))
    if not params.has("reply_parameters"):
        return None
    fields = Fields(
        params.json("reply_parameters", "reply parameters"), "Object expected as reply parameters"
    )
    if not fields.values:
        return None
    return _Reply(
        fields.need("message_id").integer("message_id"),
        fields.flag("allow_sending_without_reply"),
        fields.text("chat_id"),
        read_markup(fields, "quote", "quote_parse_mode", "quote_entities"),
    )


def _resolve_reply(call: Call, target: Target, reply: _Reply) -> None:
    source = call.find_chat(reply.chat, "read") if reply.chat else target.chat
    target.replied = call.world.storage.post(source, reply.message_id)
    if target.replied is None:
        if not reply.is_optional:
            raise BadRequest("message to be replied not found")
    elif reply.quote and (quote := reply.quote.text):
        original = target.replied.message.text or target.replied.message.caption
        if quote not in original or len(quote) > MAX_QUOTE_CHARACTERS:
            raise BadRequest("QUOTE_TEXT_INVALID")
        position = utf16_length(original[: original.index(quote)])
        target.quote = {"text": quote, "position": position, "is_manual": True}


def _attach_reply(call: Call, target: Target, message: ApiMessage) -> None:
    replied = target.replied
    message.quote = target.quote
    if replied and replied.chat != target.chat.serial:
        message.external_reply = _external_reply(replied)
        replied = None
    thread(call.world, target.chat, message, target.topic, replied)


def _external_reply(post: Post) -> JsonObject:
    reply: JsonObject = {"origin": origin_of(post)}
    chat = post.message.chat
    if chat and chat.type in ("supergroup", "channel"):
        reply |= {"chat": chat, "message_id": post.message.message_id}
    if post.kind != "text" and (media := msgspec.to_builtins(post.message.content()).get(post.kind)):
        reply[post.kind] = media
    return reply
