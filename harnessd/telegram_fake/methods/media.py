"""Sending files, albums and paid media, and getFile."""

from functools import partial

from harnessd.telegram_fake.decoding.facts import container_of
from harnessd.telegram_fake.errors import BadRequest, parsing
from harnessd.telegram_fake.markup import Formatted
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.contents import read_caption, set_caption
from harnessd.telegram_fake.methods.input_media import ALBUM_KINDS, InputMedia, find_source, read_input_media
from harnessd.telegram_fake.methods.payments import MAX_PAYLOAD_BYTES
from harnessd.telegram_fake.methods.sending import admit, deliver, find_target, send
from harnessd.telegram_fake.rules.posting import new_id
from harnessd.telegram_fake.state.files import identifiers, size_index_of
from harnessd.telegram_fake.state.objects import CAPTIONED_KINDS, FILE_KINDS, ApiMessage, JsonObject
from harnessd.telegram_fake.state.records import Sale
from harnessd.telegram_fake.wire.arguments import array_of
from harnessd.telegram_fake.wire.multipart import Upload

MAX_ALBUM_ITEMS = 10
MAX_DOWNLOAD_BYTES = 20 << 20
MAX_MEDIA_PRICE = 25_000


def _send_file(kind: str, call: Call) -> ApiMessage:
    params = call.params
    source = find_source(call, params.text(kind), kind)
    if source is None:
        raise BadRequest(f"there is no {kind.replace('_', ' ')} in the request")
    caption = read_caption(params) if kind in CAPTIONED_KINDS else Formatted("", [])
    target = find_target(call)
    if isinstance(source, Upload):
        kind = _arrives_as(call, kind, source)
    content = InputMedia(kind, source, caption, params).content(call)
    return send(call, target, kind, content).message


for _kind in FILE_KINDS:
    method("send" + _kind.title().replace("_", ""))(partial(_send_file, _kind))


@method("sendMediaGroup")
def send_media_group(call: Call) -> list[ApiMessage]:
    call.params.required("media")
    listed = array_of(call.params.json("media", "media"), "InputMedia")
    with parsing("InputMedia"):
        items = [read_input_media(call, value, (*ALBUM_KINDS, "animation")) for value in listed]
        if any(item.kind == "animation" for item in items):
            raise BadRequest('type "animation" can\'t be used in sendMediaGroup')
    target = find_target(call, with_keyboard=False)
    kinds = [item.kind for item in items]
    _check_album(kinds)
    contents = [item.content(call) for item in items]
    if len({content.show_caption_above_media for content in contents}) > 1:
        raise BadRequest("parameter show_caption_above_media must be the same for all messages")
    admit(call, target, *kinds)
    group_id = new_id() if len(items) > 1 else ""
    for content in contents:
        content.media_group_id = group_id
    return [
        deliver(call, target, kind, content).message for kind, content in zip(kinds, contents, strict=True)
    ]


@method("sendPaidMedia")
def send_paid_media(call: Call) -> ApiMessage:
    params = call.params
    params.required("media")
    listed = array_of(params.json("media", "paid media"), "InputPaidMedia")
    with parsing("InputPaidMedia"):
        items = [read_input_media(call, value, ("photo", "video", "live_photo")) for value in listed]
    caption, target = read_caption(params), find_target(call)
    if not 0 < (price := params.integer("star_count")) <= MAX_MEDIA_PRICE:
        raise BadRequest("invalid media price specified" if price <= 0 else "EXTENDED_MEDIA_AMOUNT_INVALID")
    if not 0 < len(items) <= MAX_ALBUM_ITEMS:
        raise BadRequest("invalid number of paid media specified")
    if len((payload := params.text("payload")).encode()) > MAX_PAYLOAD_BYTES:
        raise BadRequest("INVOICE_PAYLOAD_INVALID")
    media = [{"type": item.kind} | item.field(call) for item in items]
    content = ApiMessage(paid_media={"star_count": price, "paid_media": media})
    set_caption(call.world, content, params, caption)
    post = send(call, target, "paid_media", content)
    post.sale = Sale(call.bot.key, payload)
    return post.message


@method("getFile")
def get_file(call: Call) -> JsonObject:
    if not (file_id := call.params.text("file_id")):
        raise BadRequest("file_id not specified")
    file = call.world.files.by_id(file_id, call.bot.key)
    if file is None:
        raise BadRequest("invalid file_id")
    if file.size > MAX_DOWNLOAD_BYTES:
        raise BadRequest("file is too big")
    path = call.world.files.offer_download(file, call.bot.key)
    return identifiers(file, size_index_of(file_id)) | {"file_path": path}


def _arrives_as(call: Call, kind: str, upload: Upload) -> str:
    """Telegram looks at an upload's content, and sends some as another kind than was asked for."""
    if kind == "sticker" and container_of(upload.data) == "webm":
        return "document"
    if kind == "document" and not call.params.flag("disable_content_type_detection") and upload.facts.mp4:
        return "animation"
    return kind


def _check_album(kinds: list[str]) -> None:
    if not kinds:
        raise BadRequest("there are no messages to send")
    if len(kinds) > MAX_ALBUM_ITEMS:
        raise BadRequest("too many messages to send as an album")
    for kind in ("document", "audio"):
        if kind in kinds and len(set(kinds)) > 1:
            raise BadRequest(f"{kind} can't be mixed with other media types")
