"""A user links a channel to its discussion group, and writes in a channel's name."""

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.state.objects import User
from harnessd.telegram_fake.state.records import Chat, Post
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.seat import Seat
from harnessd.telegram_fake.user.writing import say, text_message

# For older bots, a message in a channel's name has this sender beside its `sender_chat`.
CHANNEL_BOT = User(136_817_688, True, "Channel", username="Channel_Bot")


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


def _own_channel(seat: Seat, channel_id: int) -> Chat:
    if seat.chat.type != "supergroup":
        raise Impossible(f"chat {seat.chat.id} is not a supergroup")
    channel = seat.world.storage.get(Chat, channel_id)
    owner = channel.members.get(seat.user.id) if channel and channel.type == "channel" else None
    if not (channel and owner and owner.status == "creator"):
        raise Impossible(f"{channel_id} is not a channel that user {seat.user.id} owns")
    return channel
