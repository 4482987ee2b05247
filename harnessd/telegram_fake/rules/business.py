"""Business connections: a bot reads and answers the private chats of a user's account."""

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.state.account_records import Business
from harnessd.telegram_fake.state.inbox import DAY_SECONDS
from harnessd.telegram_fake.state.objects import JsonObject
from harnessd.telegram_fake.state.records import Chat
from harnessd.telegram_fake.state.world import World

BUSINESS_RIGHTS = (
    "can_reply",
    "can_read_messages",
    "can_delete_sent_messages",
    "can_delete_all_messages",
    "can_edit_name",
    "can_edit_bio",
    "can_edit_profile_photo",
    "can_edit_username",
    "can_change_gift_settings",
    "can_view_gifts_and_stars",
    "can_convert_gifts_to_stars",
    "can_transfer_and_upgrade_gifts",
    "can_transfer_stars",
    "can_manage_stories",
)


def connection_json(world: World, business: Business) -> JsonObject:
    return {
        "id": business.key,
        "user": world.user(business.owner),
        "user_chat_id": business.owner,
        "date": business.date,
        "is_enabled": business.is_enabled,
        "can_reply": "can_reply" in business.rights,  # from before there were rights
        "rights": {right: True for right in BUSINESS_RIGHTS if right in business.rights},
    }


def business_chat(world: World, business: Business, customer: int, *, is_reply: bool) -> Chat:
    """A bot may write only to a customer who has written in the last 24 hours."""
    if customer <= 0:
        raise BadRequest("chat must be a private chat")
    if customer == business.owner:
        raise BadRequest("messages must not be sent to self")
    chat = world.storage.get(Chat, business.chats.get(customer, 0))
    if not (chat and business.is_enabled) or (is_reply and "can_reply" not in business.rights):
        raise BadRequest("BUSINESS_PEER_INVALID")
    if is_reply and world.now() > chat.customer_wrote + DAY_SECONDS:
        raise BadRequest("BUSINESS_PEER_USAGE_MISSING")
    return chat
