"""A chat's details and its pinned messages."""

import msgspec

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import clean_string
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.input_media import find_source
from harnessd.telegram_fake.methods.members import read_permissions
from harnessd.telegram_fake.rules.media import store_profile_photo
from harnessd.telegram_fake.rules.membership import leave
from harnessd.telegram_fake.rules.polls import current_post
from harnessd.telegram_fake.rules.posting import pin, publish
from harnessd.telegram_fake.rules.rights import permissions_json
from harnessd.telegram_fake.state.objects import CONTENT_KINDS, ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.records import Chat

MAX_TITLE_CHARACTERS = 128
MAX_DESCRIPTION_CHARACTERS = 255
_ACCENT_COLORS = 7
GIFT_TYPES = (
    "unlimited_gifts",
    "limited_gifts",
    "unique_gifts",
    "premium_subscription",
    "gifts_from_channels",
)


@method("getChat")
def get_chat(call: Call) -> JsonObject:
    chat = call.chat("read")
    ref = call.world.ref(chat)
    pinned = current_post(call.world, chat, max(chat.pinned, default=0))
    own_links = (
        url
        for url, link in chat.invite_links.items()
        if link.is_primary and not link.is_revoked and link.creator == call.bot.key
    )
    info: JsonObject = msgspec.to_builtins(ref) | {
        "accent_color_id": abs(chat.id) % _ACCENT_COLORS,
        "max_reaction_count": 11,
        "accepted_gift_types": dict.fromkeys(GIFT_TYPES, chat.type == "private"),
    }
    if chat.type == "private":
        profile = call.world.profile(chat.id)
        info |= present(**profile.shown, photo=profile.photos and _chat_photo(profile.photos[0]))
    parent = call.world.storage.get(Chat, chat.parent) if chat.parent else None
    return info | present(
        parent_chat=parent and parent.ref,
        linked_chat_id=chat.linked_chat,
        sticker_set_name=chat.sticker_set,
        active_usernames=ref.username and [ref.username],
        description=chat.description,
        photo=chat.photo,
        invite_link=next(own_links, None),
        pinned_message=pinned and pinned.message.embedded(),
        permissions=chat.type in ("group", "supergroup") and permissions_json(chat.permissions),
    )


@method("leaveChat")
def leave_chat(call: Call) -> bool:
    chat = call.chat("read")
    if chat.type == "private":
        raise BadRequest("can't leave private chats")
    if call.standing(chat).is_present:
        leave(call.world, chat, call.bot.user)
    return True


@method("setChatTitle")
def set_chat_title(call: Call) -> bool:
    chat = _changeable(call, "title")
    title = clean_string(call.params.text("title")).replace("\n", " ").strip()[:MAX_TITLE_CHARACTERS]
    if not title:
        raise BadRequest("title must be non-empty")
    ref = call.world.ref(chat)
    if title != ref.title:
        chat.ref = msgspec.structs.replace(ref, title=title)
        publish(call.world, chat, call.bot.user, "new_chat_title", ApiMessage(new_chat_title=title))
    return True


@method("setChatDescription")
def set_chat_description(call: Call) -> bool:
    chat = _changeable(call, "description", verb="set")
    description = clean_string(call.params.text("description")).strip()[:MAX_DESCRIPTION_CHARACTERS]
    if description == chat.description:
        raise BadRequest("chat description is not modified")
    chat.description = description
    call.world.storage.save(chat)
    return True


@method("setChatPhoto")
def set_chat_photo(call: Call) -> bool:
    source = find_source(call, call.params.text("photo"), "photo")
    if source is None:
        raise BadRequest("there is no photo in the request")
    if isinstance(source, str):
        raise BadRequest("photo must be uploaded as an InputFile")
    chat = _changeable(call, "photo")
    sizes = store_profile_photo(call.world.files, source, call.bot.key)
    chat.photo = _chat_photo(sizes)
    publish(call.world, chat, call.bot.user, "new_chat_photo", ApiMessage(new_chat_photo=sizes))
    return True


@method("deleteChatPhoto")
def delete_chat_photo(call: Call) -> bool:
    chat = _changeable(call, "photo")
    if chat.photo is None:
        raise BadRequest("CHAT_NOT_MODIFIED")
    chat.photo = None
    publish(call.world, chat, call.bot.user, "delete_chat_photo", ApiMessage(delete_chat_photo=True))
    return True


@method("setChatPermissions")
def set_chat_permissions(call: Call) -> bool:
    permissions = read_permissions(call.params)
    chat = _changeable(call, "permissions", right="can_restrict_members")
    if chat.type == "channel":
        raise BadRequest("can't change channel chat permissions")
    chat.permissions = permissions
    call.world.storage.save(chat)
    return True


@method("pinChatMessage")
def pin_chat_message(call: Call) -> bool:
    chat = call.conversation()
    post = call.post(chat, "message to pin")
    check_may_pin(call, chat)
    if post.kind not in CONTENT_KINDS:
        raise BadRequest("service messages can't be pinned")
    call.check_reachable(chat)
    pin(call.world, chat, call.bot.user, post, is_silent=call.params.flag("disable_notification"))
    return True


@method("unpinChatMessage")
def unpin_chat_message(call: Call) -> bool:
    chat = call.conversation()
    if call.params.integer("message_id") > 0:
        message_id = call.post(chat, "message to unpin").message.message_id
    elif not (message_id := max(chat.pinned, default=0)):
        raise BadRequest("message to unpin not found")
    return unpin(call, chat, {message_id})


@method("unpinAllChatMessages")
def unpin_all_chat_messages(call: Call) -> bool:
    chat = call.chat()
    return unpin(call, chat, chat.pinned)


def unpin(call: Call, chat: Chat, message_ids: set[int]) -> bool:
    check_may_pin(call, chat)
    chat.pinned = chat.pinned - message_ids
    call.world.storage.save(chat)
    return True


def check_may_pin(call: Call, chat: Chat) -> None:
    right = "can_edit_messages" if chat.type == "channel" else "can_pin_messages"
    call.need(chat, right, "not enough rights to manage pinned messages in the chat")


def _chat_photo(sizes: list[JsonObject]) -> JsonObject:
    return {
        f"{label}_{name}": size[name]
        for label, size in (("small", sizes[0]), ("big", sizes[-1]))
        for name in ("file_id", "file_unique_id")
    }


def _changeable(call: Call, detail: str, *, verb: str = "change", right: str = "can_change_info") -> Chat:
    chat = call.chat()
    if chat.type == "private":
        raise BadRequest(f"can't change private chat {detail}")
    call.need(chat, right, f"not enough rights to {verb} chat {detail}")
    return chat
