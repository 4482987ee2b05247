"""Rich messages and drafts."""

import re

from harnessd.telegram_fake.errors import BadRequest, parsing
from harnessd.telegram_fake.markup import Formatted, finish
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.contents import MAX_TEXT_CHARACTERS, read_markup
from harnessd.telegram_fake.methods.input_media import is_file_id, read_input_media
from harnessd.telegram_fake.methods.sending import find_target, find_topic, send
from harnessd.telegram_fake.rich.blocks import MEDIA_BLOCKS, read_rich_message
from harnessd.telegram_fake.rich.showing import objects_in, plain_text
from harnessd.telegram_fake.rules.media import is_public_url
from harnessd.telegram_fake.rules.rights import NEEDED_TO_SEND
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.records import Chat, Draft
from harnessd.telegram_fake.wire.arguments import Arguments, Fields

DRAFT_SECONDS = 30
_MEDIA_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_MEDIA_LINK = re.compile(r"tg://(?:photo|video|audio|document)\?id=(.*)")


@method("sendRichMessage")
def send_rich_message(call: Call) -> ApiMessage:
    given, target = read_rich(call.params), find_target(call)
    return send(call, target, "rich_message", rich_content(call, given, target.chat)).message


@method("sendMessageDraft")
def send_message_draft(call: Call) -> bool:
    parsed, chat = read_markup(call.params), call.chat()
    final = finish(parsed, allow_empty=True, trim=False, find_user=call.world.mentioned)
    if len(final.text) > MAX_TEXT_CHARACTERS:
        raise BadRequest("MESSAGE_TOO_LONG")
    return _show_draft(call, chat, final, None)


@method("sendRichMessageDraft")
def send_rich_message_draft(call: Call) -> bool:
    given, chat = read_rich(call.params), call.chat()
    rich = rich_content(call, given, chat, is_draft=True).rich_message
    return _show_draft(call, chat, Formatted(plain_text(rich), []), rich)


def read_rich(arguments: Arguments) -> Fields:
    if not arguments.has("rich_message"):
        raise BadRequest("rich message must be non-empty")
    return Fields(arguments.json("rich_message", "rich message"), "Object expected as rich message")


def rich_content(call: Call, given: Fields, chat: Chat | None, *, is_draft: bool = False) -> ApiMessage:
    """Without a chat it is for an inline message. That, like a draft, takes only files that Telegram has."""
    with parsing("InputRichMessageMedia"):
        named = {each.required("id"): each.nested("media") for each in map(Fields, given.array("media"))}
    if not all(map(_MEDIA_ID.fullmatch, named)):
        raise BadRequest("invalid rich message file identifier specified")

    def load_media(fields: Fields) -> JsonObject:
        reference, has_spoiler = fields.text("media"), fields.flag("has_spoiler")
        missing = BadRequest(f"RICH_MESSAGE_{fields.text('type').upper()}_NO_MEDIA_FOUND")
        if link := _MEDIA_LINK.fullmatch(reference):
            if link[1] not in named:
                raise missing
            fields = named[link[1]]
        elif not (is_public_url(reference) and "://" in reference) and (
            not given.has("blocks") or "." in reference
        ):
            raise missing
        media = read_input_media(call, fields.values, MEDIA_BLOCKS)
        if (is_draft or chat is None) and not is_file_id(media.source):
            raise BadRequest("EXTERNAL_MEDIA_NOT_SUPPORTED")
        content, kind = media.content(call, chat), fields.text("type")
        return {"type": kind, kind: getattr(content, media.kind)} | present(
            has_spoiler=has_spoiler or content.has_media_spoiler
        )

    rich = read_rich_message(call.world, given, chat.type if chat else "group", load_media, is_draft=is_draft)
    for block in objects_in(rich) if chat and chat.type not in ("private", "channel") else ():
        if chat and block.get("type") in MEDIA_BLOCKS:
            permission = NEEDED_TO_SEND[block["type"].removesuffix("_note")][0]
            call.need(chat, permission, "not enough rights to send the rich message to the chat")
    return ApiMessage(rich_message=rich)


def _show_draft(call: Call, chat: Chat, shown: Formatted, rich: JsonObject | None) -> bool:
    params = call.params
    if chat.type != "private":
        raise BadRequest("TEXTDRAFT_PEER_INVALID")
    topic = find_topic(call, chat)
    call.check_reachable(chat)
    if not (draft_id := params.integer("draft_id", 64)):
        raise BadRequest("RANDOM_ID_INVALID")
    can_stop, keep, until = (
        params.flag("can_stop"),
        params.flag("keep_on_stop"),
        call.world.now() + DRAFT_SECONDS,
    )
    chat.draft = Draft(draft_id, shown.text, shown.entities, can_stop, keep, until, topic, rich)
    call.world.storage.save(chat)
    return True
