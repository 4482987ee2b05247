"""A user links a channel to its discussion group, writes in a channel's name, and writes to a channel."""

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.rules.membership import share_bots
from harnessd.telegram_fake.rules.posting import CHANNEL_BOT
from harnessd.telegram_fake.rules.rights import PERMISSIONS
from harnessd.telegram_fake.rules.suggested_posts import pending_post
from harnessd.telegram_fake.state.objects import ChatRef
from harnessd.telegram_fake.state.records import Chat, Post
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.groups import free_id
from harnessd.telegram_fake.user.seat import Seat
from harnessd.telegram_fake.user.writing import say, text_message


@action()
def link_channel(seat: Seat, channel: int) -> None:
    """The user makes this supergroup a channel's discussion group, to which its posts are forwarded.

    channel (ID): a channel that they own
    """
    owned = _own_channel(seat, channel)
    seat.need("can_change_info")
    if seat.chat.linked_chat or owned.linked_chat:
        raise Impossible("one of the two chats is linked already")
    seat.chat.linked_chat, owned.linked_chat = owned.id, seat.chat.id
    seat.world.storage.save(seat.chat)
    seat.world.storage.save(owned)


@action()
def send_as(
    seat: Seat, channel: int, text: str, *, reply_to: int | None = None, thread: int | None = None
) -> Post:
    """The user writes in a supergroup in the name of a channel.

    channel (ID): a channel that they own
    """
    owned, message = _own_channel(seat, channel), text_message(seat, text)
    if owned.id in seat.chat.banned_chats:
        raise Impossible(f"channel {channel} is banned from chat {seat.chat.id}")
    message.sender, message.sender_chat = CHANNEL_BOT, seat.world.ref(owned)
    return say(seat, "text", message, reply_to, thread)


@action()
def direct_chat(seat: Seat) -> None:
    """The chat for this channel's direct messages. Give the reply's chat id to any action."""
    world, channel = seat.world, seat.chat
    if channel.type != "channel":
        raise Impossible(f"chat {channel.handle} is not a channel")
    chat = world.storage.get(Chat, channel.direct_chat)
    if chat is None:
        key = channel.direct_chat = free_id(world, "supergroup")
        ref = ChatRef(id=key, title=world.ref(channel).title, is_direct_messages=True, type="supergroup")
        chat = Chat(key, world.storage.next_serial(), key, "supergroup", ref, parent=channel.id)
        chat.permissions = frozenset(
            name for name in PERMISSIONS if name.startswith(("can_send", "can_react"))
        )
        world.storage.save(channel)
        world.storage.save(chat)
        share_bots(world, channel)
    seat.chat = chat


@action()
def suggest_post(seat: Seat, text: str, *, stars: int = 0, send_date: int = 0) -> Post:
    """The user suggests a post, in a channel's direct messages.

    stars: what they offer for it
    send_date: the Unix time at which it should appear
    """
    if not seat.chat.parent:
        raise Impossible(
            f"chat {seat.chat.handle} is no channel's direct messages",
            "Get that with: harnessctl direct-chat",
        )
    message = text_message(seat, text)
    message.suggested_post_info = pending_post(seat.world, "XTR", stars, send_date)
    return say(seat, "text", message)


def _own_channel(seat: Seat, channel_id: int) -> Chat:
    if seat.chat.type != "supergroup":
        raise Impossible(f"chat {seat.chat.id} is not a supergroup")
    channel = seat.world.storage.get(Chat, channel_id)
    owner = channel.members.get(seat.user.id) if channel and channel.type == "channel" else None
    if not (channel and owner and owner.status == "creator"):
        raise Impossible(f"{channel_id} is not a channel that user {seat.user.id} owns")
    return channel
