"""Opening a topic, which bots and users do alike."""

from harnessd.telegram_fake.markup import clean_string
from harnessd.telegram_fake.rules.posting import publish
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, User, present
from harnessd.telegram_fake.state.records import Chat, Topic
from harnessd.telegram_fake.state.world import World

MAX_NAME_CHARACTERS = 128
ICON_COLORS = (0x6FB9F0, 0xFFD67E, 0xCB86DB, 0x8EEE98, 0xFF93B2, 0xFB6F5F)


def topic_name(text: str) -> str:
    return clean_string(text).replace("\n", " ").strip()[:MAX_NAME_CHARACTERS]


def is_forum(world: World, chat: Chat) -> bool:
    if chat.type == "private":
        return not chat.connection and world.bots_in(chat)[0].topics
    return bool(chat.topics)


def open_topic(world: World, chat: Chat, creator: User, topic: Topic) -> JsonObject:
    """A topic's id is that of the message that announces it."""
    topic_id = (world.bots_in(chat)[0] if chat.type == "private" else chat).last_message_id + 1
    chat.topics[topic_id] = topic
    world.storage.save(chat)
    details = {"name": topic.name, "icon_color": topic.icon_color}
    details |= present(icon_custom_emoji_id=topic.icon_custom_emoji_id)
    notice = ApiMessage(forum_topic_created=details, message_thread_id=topic_id, is_topic_message=True)
    publish(world, chat, creator, "forum_topic_created", notice)
    return {"message_thread_id": topic_id} | details
