"""What a bot does for a business account, besides sending and editing."""

import re
from functools import partial

import msgspec

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import clean_string
from harnessd.telegram_fake.methods.accounts import add_profile_photo, remove_profile_photo, show_in_chat
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.chats import GIFT_TYPES
from harnessd.telegram_fake.methods.contents import read_caption
from harnessd.telegram_fake.methods.editing import read_message_ids
from harnessd.telegram_fake.methods.input_media import find_source
from harnessd.telegram_fake.rules.business import business_chat, connection_json
from harnessd.telegram_fake.rules.posting import retract
from harnessd.telegram_fake.state.objects import JsonObject
from harnessd.telegram_fake.state.records import Chat
from harnessd.telegram_fake.wire.arguments import Fields, array_of
from harnessd.telegram_fake.wire.multipart import Upload

MAX_NAME_CHARACTERS = 64
MAX_BIO_CHARACTERS = 140
MAX_STORY_CAPTION_CHARACTERS = 2048
_STORY_SECONDS = (6 * 3600, 12 * 3600, 86_400, 2 * 86_400)
_USERNAME = re.compile(r"([A-Za-z][A-Za-z0-9_]{4,31})?")


@method("getBusinessConnection")
def get_business_connection(call: Call) -> JsonObject:
    return connection_json(call.world, call.business())


@method("readBusinessMessage")
def read_business_message(call: Call) -> bool:
    business = call.business("can_read_messages")
    call.post(
        business_chat(call.world, business, call.params.integer("chat_id", 64), is_reply=False), "message"
    )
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
    accepted = {name: given.flag(name) for name in GIFT_TYPES}
    return show_in_chat(call, call.business("can_change_gift_settings").owner, accepted_gift_types=accepted)


@method("setBusinessAccountProfilePhoto")
def set_business_account_profile_photo(call: Call) -> bool:
    return add_profile_photo(
        call, call.business("can_edit_profile_photo").owner, is_shown=not call.params.flag("is_public")
    )


@method("removeBusinessAccountProfilePhoto")
def remove_business_account_profile_photo(call: Call) -> bool:
    owner = call.business("can_edit_profile_photo").owner
    return call.params.flag("is_public") or remove_profile_photo(call, owner)


def _post_story(call: Call, is_repost: bool) -> JsonObject:
    params, owner = call.params, call.business("can_manage_stories").owner
    if not is_repost:
        _check_story(call)
    elif (
        params.integer("from_story_id") not in call.world.profile(params.integer("from_chat_id", 64)).stories
    ):
        raise BadRequest("STORY_ID_INVALID")
    if params.integer("active_period") not in _STORY_SECONDS:
        raise BadRequest("invalid story active period specified")
    profile = call.world.profile(owner)
    profile.stories.add(story_id := call.world.storage.next_serial())
    call.world.storage.save(profile)
    return _story_json(call, owner, story_id)


method("postStory")(partial(_post_story, is_repost=False))
method("repostStory")(partial(_post_story, is_repost=True))


@method("editStory")
def edit_story(call: Call) -> JsonObject:
    _check_story(call)
    return _story_json(call, *_own_story(call))


@method("deleteStory")
def delete_story(call: Call) -> bool:
    owner, story_id = _own_story(call)
    profile = call.world.profile(owner)
    profile.stories.remove(story_id)
    call.world.storage.save(profile)
    return True


def _rename(call: Call, right: str, **names: str) -> bool:
    if person := call.world.person(call.business(right).owner):
        person.user = msgspec.structs.replace(person.user, **names)
        call.world.storage.save(person)
    return True


def _check_story(call: Call) -> None:
    params = call.params
    if not params.has("content"):
        raise BadRequest("story content isn't specified")
    content = Fields(params.json("content", "story content"), "Object expected as story content")
    if (kind := content.required("type")) not in ("photo", "video"):
        raise BadRequest("invalid story content type specified")
    if not isinstance(find_source(call, content.required(kind)), Upload):
        raise BadRequest(f"story {kind} must be uploaded as a file")
    if len(read_caption(params).text) > MAX_STORY_CAPTION_CHARACTERS:
        raise BadRequest("MEDIA_CAPTION_TOO_LONG")
    for area in array_of(params.json_or([], "areas", "story areas"), "InputStoryArea"):
        Fields(area).need("position").nested("type").need("type")


def _own_story(call: Call) -> tuple[int, int]:
    owner, story_id = call.business("can_manage_stories").owner, call.params.integer("story_id")
    if story_id not in call.world.profile(owner).stories:
        raise BadRequest("STORY_ID_INVALID")
    return owner, story_id


def _story_json(call: Call, owner: int, story_id: int) -> JsonObject:
    return {"chat": call.world.ref(call.find_chat(owner, "read")), "id": story_id}
