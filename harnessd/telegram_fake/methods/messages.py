"""Sending text and simple content; chat actions; reactions and callback answers."""

import re
from itertools import islice

from harnessd.telegram_fake.errors import BadRequest, parsing
from harnessd.telegram_fake.markup import clean_string
from harnessd.telegram_fake.methods import contents
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.sending import find_target, send
from harnessd.telegram_fake.rules.dice import roll
from harnessd.telegram_fake.rules.posting import GENERAL_TOPIC
from harnessd.telegram_fake.rules.queries import cache_answer, open_query, settle
from harnessd.telegram_fake.rules.reactions import emoji_reaction
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.records import Chat, ChatAction
from harnessd.telegram_fake.wire.arguments import Fields, array_of

ACTION_SECONDS = 5
MAX_ANSWER_CHARACTERS = 200
MAX_CACHE_SECONDS = 30 * 86_400
_RECENT_MESSAGES = 10_000
_START_LINK = re.compile(
    r"((https?://)?(t|telegram)\.me/\w+bot/?\?|tg://resolve\?domain=\w+bot&)start(group|app)?\b.*",
    re.IGNORECASE,
)
_ACTION = re.compile(
    "typing|choose_sticker|find_location|upload_(photo|document)|(record|upload)_(video|voice|video_note)|cancel"
)
_FORMER_ACTIONS = {
    "record_audio": "record_voice",
    "upload_audio": "upload_voice",
    "pick_up_location": "find_location",
}


@method("sendMessage")
def send_message(call: Call) -> ApiMessage:
    parsed = contents.read_text(call.params)
    target = find_target(call)
    content = contents.text_content(call.world, call.params, parsed, "message is too long")
    return send(call, target, "text", content).message


@method("sendLocation")
def send_location(call: Call) -> ApiMessage:
    content = contents.location_content(call.params)
    return send(call, find_target(call), "location", content).message


@method("sendVenue")
def send_venue(call: Call) -> ApiMessage:
    content = contents.venue_content(call.params)
    return send(call, find_target(call), "venue", content).message


@method("sendContact")
def send_contact(call: Call) -> ApiMessage:
    content = contents.contact_content(call.params)
    return send(call, find_target(call), "contact", content).message


@method("sendDice")
def send_dice(call: Call) -> ApiMessage:
    return send(call, find_target(call), "dice", ApiMessage(dice=roll(call.params.text("emoji")))).message


@method("sendChatAction")
def send_chat_action(call: Call) -> bool:
    action = call.params.text("action").lower()
    if not _ACTION.fullmatch(action := _FORMER_ACTIONS.get(action, action)):
        raise BadRequest("wrong parameter action in request")
    chat = call.conversation()
    # Unlike a message's thread, this one is not looked up, and may be the General topic.
    thread = 0 if chat.connection else max(0, call.params.integer("message_thread_id"))
    if thread and (chat.type in ("group", "channel") or chat.parent):
        raise BadRequest("chat is not a forum")
    if chat.parent:
        raise BadRequest("chat actions can't be sent to channel direct messages chats")
    call.check_reachable(chat)
    thread, now = 0 if thread == GENERAL_TOPIC and chat.type != "private" else thread, call.world.now()
    chat.actions = {key: each for key, each in chat.actions.items() if key != thread and each.until > now}
    if action != "cancel":
        chat.actions[thread] = ChatAction(action, now + ACTION_SECONDS, thread)
    call.world.storage.save(chat)
    return True


@method("answerCallbackQuery")
def answer_callback_query(call: Call) -> bool:
    params, storage = call.params, call.world.storage
    query = open_query(call.world, call.bot, "callback", params.text("callback_query_id"))
    text, url = clean_string(params.text("text")), params.text("url")
    if len(text) > MAX_ANSWER_CHARACTERS:
        raise BadRequest("MESSAGE_TOO_LONG")
    tapped = call.world.locate(query.place) if url else None
    if url and not (_START_LINK.fullmatch(url) or (tapped and tapped[1].kind == "game")):
        raise BadRequest("URL_INVALID")
    if query.is_answered:
        return True
    settle(call.world, query, {"text": text, "show_alert": params.flag("show_alert"), "url": url})
    cache_answer(call.world, query, params.clamped("cache_time", 0, 0, MAX_CACHE_SECONDS), is_personal=True)
    if chat := storage.get(Chat, query.place.chat):
        call.chat_id = chat.handle
    return True


@method("setMessageReaction")
def set_message_reaction(call: Call) -> bool:
    listed = call.params.json_or([], "reaction", "reaction types")
    values = array_of(listed, "ReactionType")
    with parsing("ReactionType"):
        wanted = [_read_reaction(Fields(value)) for value in values]
    chat = call.chat("read")
    post = call.post(chat, "message to react")
    reactions = [reaction for reaction in wanted if reaction]
    if len(reactions) < len(wanted):
        raise BadRequest("REACTION_INVALID")
    if len(reactions) > 1:
        raise BadRequest("REACTIONS_TOO_MANY")
    call.check_reachable(chat)
    size = present(is_big=call.params.flag("is_big"))
    post.reactions[call.bot.key] = [reaction | size for reaction in reactions]
    call.world.storage.save_post(post)
    return True


@method("deleteMessageReaction")
def delete_message_reaction(call: Call) -> bool:
    chat = call.chat()
    post = call.post(chat, "message to delete reactions")
    post.reactions.pop(_moderated_actor(call, chat), None)
    call.world.storage.save_post(post)
    return True


@method("deleteAllMessageReactions")
def delete_all_message_reactions(call: Call) -> bool:
    chat, storage = call.chat(), call.world.storage
    actor = _moderated_actor(call, chat)
    for seen in [post for post in islice(storage.history(chat), _RECENT_MESSAGES) if actor in post.reactions]:
        if post := storage.post(chat, seen.message.message_id):
            del post.reactions[actor]
            storage.save_post(post)
    return True


def _moderated_actor(call: Call, chat: Chat) -> int:
    if chat.type == "private" or not call.may(chat, "can_delete_messages"):
        raise BadRequest("CHAT_ADMIN_REQUIRED")
    return call.params.integer("actor_chat_id", 64) or call.user().id


def _read_reaction(reaction: Fields) -> JsonObject | None:
    """None for one that Telegram would refuse: no chat here allows custom emoji."""
    match reaction.required("type"):
        case "emoji":
            return emoji_reaction(reaction.required("emoji"))
        case "custom_emoji":
            reaction.required("custom_emoji_id")
            return None
    raise BadRequest("invalid reaction type specified")
