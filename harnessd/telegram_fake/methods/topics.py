"""Forum topics. Most methods have a second form for the General topic, which needs no id."""

from collections.abc import Callable
from functools import partial

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.chats import unpin
from harnessd.telegram_fake.rules.forums import ICON_COLORS, is_forum, open_topic, topic_name
from harnessd.telegram_fake.rules.posting import GENERAL_TOPIC, publish, retract, thread
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject
from harnessd.telegram_fake.state.records import Chat, Post, Topic

_UNCHANGED = "TOPIC_NOT_MODIFIED"
_CANNOT_TOGGLE = "not enough rights to close or open the topic"


@method("createForumTopic")
def create_forum_topic(call: Call) -> JsonObject:
    chat = _forum(call, or_private=True)
    call.check_reachable(chat)
    call.need(chat, "can_manage_topics", "not enough rights to create a topic")
    if not (name := topic_name(call.params.text("name"))):
        raise BadRequest("name must be non-empty")
    color = call.params.integer("icon_color") or ICON_COLORS[0]
    if not 0 <= color <= 0xFFFFFF:
        raise BadRequest("invalid icon color specified")
    topic = Topic(name, color, call.bot.key, call.params.text("icon_custom_emoji_id"))
    return open_topic(call.world, chat, call.bot.user, topic)


@method("deleteForumTopic")
def delete_forum_topic(call: Call) -> bool:
    chat = _forum(call, or_private=True)
    topic_id = _topic_id(call, chat)
    if _is_general(chat, topic_id):
        raise BadRequest("TOPIC_ID_INVALID")
    call.need(chat, "can_delete_messages", "not enough rights to delete the topic")
    for post in [
        post for post in call.world.storage.history(chat) if post.message.message_thread_id == topic_id
    ]:
        retract(call.world, chat, post)
    del chat.topics[topic_id]
    call.world.storage.save(chat)
    return True


def _edit(call: Call, chat: Chat, topic_id: int) -> bool:
    topic = _managed(call, chat, topic_id, "not enough rights to edit the topic")
    wanted = {"name": topic_name(call.params.text("name")) or topic.name}
    if "icon_custom_emoji_id" in call.params.values and not _is_general(chat, topic_id):
        wanted["icon_custom_emoji_id"] = call.params.text("icon_custom_emoji_id")
    changes = {name: value for name, value in wanted.items() if value != getattr(topic, name)}
    if not changes:
        raise BadRequest(_UNCHANGED)
    for name, value in changes.items():
        setattr(topic, name, value)
    return _announce(call, chat, topic_id, "forum_topic_edited", changes)


def _set_closed(call: Call, chat: Chat, topic_id: int, closed: bool) -> bool:
    topic = _managed(call, chat, topic_id, _CANNOT_TOGGLE)
    if topic.closed == closed:
        raise BadRequest(_UNCHANGED)
    topic.closed, topic.hidden = closed, topic.hidden and closed
    return _announce(call, chat, topic_id, "forum_topic_closed" if closed else "forum_topic_reopened", {})


def _set_hidden(call: Call, hidden: bool) -> bool:
    chat = _forum(call)
    topic = _managed(call, chat, GENERAL_TOPIC, _CANNOT_TOGGLE)
    if topic.hidden == hidden:
        raise BadRequest(_UNCHANGED)
    topic.hidden, topic.closed = hidden, topic.closed or hidden
    kind = "general_forum_topic_hidden" if hidden else "general_forum_topic_unhidden"
    return _announce(call, chat, GENERAL_TOPIC, kind, {})


def _unpin_all(call: Call, chat: Chat, topic_id: int) -> bool:
    pinned = filter(None, (call.world.storage.post(chat, message_id) for message_id in chat.pinned))
    return unpin(call, chat, {post.message.message_id for post in pinned if _topic_of(post) == topic_id})


def _register_both(pattern: str, act: Callable[[Call, Chat, int], bool], *, or_private: bool = False) -> None:
    @method(pattern.format("ForumTopic"))
    def for_topic(call: Call) -> bool:
        chat = _forum(call, or_private=or_private)
        return act(call, chat, _topic_id(call, chat))

    @method(pattern.format("GeneralForumTopic"))
    def for_general(call: Call) -> bool:
        return act(call, _forum(call), GENERAL_TOPIC)


_register_both("edit{}", _edit, or_private=True)
_register_both("close{}", partial(_set_closed, closed=True))
_register_both("reopen{}", partial(_set_closed, closed=False))
_register_both("unpinAll{}Messages", _unpin_all, or_private=True)
method("hideGeneralForumTopic")(partial(_set_hidden, hidden=True))
method("unhideGeneralForumTopic")(partial(_set_hidden, hidden=False))


def _forum(call: Call, *, or_private: bool = False) -> Chat:
    chat = call.chat()
    if not is_forum(call.world, chat):
        raise BadRequest("the chat is not a forum")
    if chat.type == "private" and not or_private:
        raise BadRequest("the chat is not a supergroup forum")
    return chat


def _is_general(chat: Chat, topic_id: int) -> bool:
    return topic_id == GENERAL_TOPIC and chat.type != "private"


def _topic_id(call: Call, chat: Chat) -> int:
    if (topic_id := call.params.integer("message_thread_id")) <= 0:
        raise BadRequest("invalid forum topic identifier specified")
    if topic_id not in chat.topics:
        raise BadRequest("TOPIC_ID_INVALID")
    return topic_id


def _topic_of(post: Post) -> int:
    return post.message.message_thread_id or GENERAL_TOPIC


def _managed(call: Call, chat: Chat, topic_id: int, complaint: str) -> Topic:
    topic = chat.topics[topic_id]
    if topic.creator != call.bot.key:
        call.need(chat, "can_manage_topics", complaint)
    return topic


def _announce(call: Call, chat: Chat, topic_id: int, kind: str, details: JsonObject) -> bool:
    notice = ApiMessage()
    setattr(notice, kind, details)
    call.world.storage.save(chat)
    if not _is_general(chat, topic_id):
        thread(call.world, chat, notice, topic_id, None)
    publish(call.world, chat, call.bot.user, kind, notice)
    return True
