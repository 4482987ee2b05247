"""What a bot does for a business account, besides sending and editing."""

import re

import msgspec

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import clean_string
from harnessd.telegram_fake.methods.accounts import add_profile_photo, remove_profile_photo, show_in_chat
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.chats import GIFT_TYPES
from harnessd.telegram_fake.methods.editing import read_message_ids
from harnessd.telegram_fake.rules.business import connection_json
from harnessd.telegram_fake.rules.posting import retract
from harnessd.telegram_fake.state.objects import JsonObject
from harnessd.telegram_fake.state.records import Chat
from harnessd.telegram_fake.wire.arguments import Fields

MAX_NAME_CHARACTERS = 64
MAX_BIO_CHARACTERS = 140
_USERNAME = re.compile(r"([A-Za-z][A-Za-z0-9_]{4,31})?")


@method("getBusinessConnection")
def get_business_connection(call: Call) -> JsonObject:
    return connection_json(call.world, call.business())


@method("readBusinessMessage")
def read_business_message(call: Call) -> bool:
    chat = call.customers_chat("can_read_messages")
    chat.read_up_to = max(chat.read_up_to, call.post(chat, "message").message.message_id)
    call.world.storage.save(chat)
    return True


@method("deleteBusinessMessages")
def delete_business_messages(call: Call) -> bool:
    message_ids, business, storage = read_message_ids(call.params), call.business(), call.world.storage
    chats = filter(None, (storage.get(Chat, key) for key in business.chats.values()))
    found = [
        (chat, post) for chat in chats for number in set(message_ids) if (post := storage.post(chat, number))
    ]
    if "can_delete_all_messages" not in business.rights:
        call.business(
            "can_delete_sent_messages" if all(post.by_bot for _, post in found) else "can_delete_all_messages"
        )
    for chat, post in found:
        retract(call.world, chat, post)
    return True


@method("setBusinessAccountName")
def set_business_account_name(call: Call) -> bool:
    call.params.required("first_name")
    first, last = (clean_string(call.params.text(name)).strip() for name in ("first_name", "last_name"))
    if not 0 < len(first) <= MAX_NAME_CHARACTERS:
        raise BadRequest("FIRSTNAME_INVALID")
    return _rename(call, "can_edit_name", first_name=first, last_name=last[:MAX_NAME_CHARACTERS])


@method("setBusinessAccountUsername")
def set_business_account_username(call: Call) -> bool:
    if not _USERNAME.fullmatch(username := call.params.text("username")):
        raise BadRequest("USERNAME_INVALID")
    if call.world.public_chat(username):
        raise BadRequest("USERNAME_OCCUPIED")
    return _rename(call, "can_edit_username", username=username)


@method("setBusinessAccountBio")
def set_business_account_bio(call: Call) -> bool:
    if len(bio := clean_string(call.params.text("bio")).strip()) > MAX_BIO_CHARACTERS:
        raise BadRequest("ABOUT_TOO_LONG")
    return show_in_chat(call, call.business("can_edit_bio").owner, bio=bio)


@method("setBusinessAccountGiftSettings")
def set_business_account_gift_settings(call: Call) -> bool:
    if not call.params.has("accepted_gift_types"):
        raise BadRequest("accepted gift types aren't specified")
    given = Fields(
        call.params.json("accepted_gift_types", "accepted gift types"),
        "Object expected as accepted gift types",
    )
    given.values = {"gifts_from_channels": True} | given.values  # the only one that may be left out
    accepted = {name: given.need(name).flag(name) for name in GIFT_TYPES}
    profile = call.world.profile(call.business("can_change_gift_settings").owner)
    profile.show_gift_button = call.params.flag("show_gift_button")
    profile.shown["accepted_gift_types"] = accepted
    call.world.storage.save(profile)
    return True


@method("setBusinessAccountProfilePhoto")
def set_business_account_profile_photo(call: Call) -> bool:
    return add_profile_photo(
        call, call.business("can_edit_profile_photo").owner, is_shown=not call.params.flag("is_public")
    )


@method("removeBusinessAccountProfilePhoto")
def remove_business_account_profile_photo(call: Call) -> bool:
    owner = call.business("can_edit_profile_photo").owner
    return call.params.flag("is_public") or remove_profile_photo(call, owner)


def _rename(call: Call, right: str, **names: str) -> bool:
    if person := call.world.person(call.business(right).owner):
        person.user = msgspec.structs.replace(person.user, **names)
        call.world.storage.save(person)
    return True
