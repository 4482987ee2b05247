"""Reads and checks the stickers that a bot gives for a set."""

from typing import NamedTuple

from harnessd.telegram_fake.errors import BadRequest, parsing
from harnessd.telegram_fake.methods.call import Call
from harnessd.telegram_fake.methods.input_media import (
    Source,
    find_source,
    is_file_id,
    known_file,
    placeholder_for,
)
from harnessd.telegram_fake.rules.media import store_upload, upload_again
from harnessd.telegram_fake.state.file_records import File
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.wire.arguments import Fields, array_of, strings_of
from harnessd.telegram_fake.wire.multipart import Upload

MAX_EMOJI = 20
SIDE = 512
SMALL_SIDE = 100  # of a custom emoji, and of a set's thumbnail
# For each format: the largest sticker, custom emoji and thumbnail.
_MOST_KILOBYTES = {
    "static": {"custom_emoji": 128, "thumbnail": 128, "": 512},
    "animated": {"thumbnail": 32, "": 64},
    "video": {"custom_emoji": 64, "thumbnail": 32, "": 256},
}
_MASK_POINTS = ("forehead", "eyes", "mouth", "chin")


class InputSticker(NamedTuple):
    source: Source
    format: str
    details: JsonObject


def read_sticker(call: Call, value: object, usual_format: str = "") -> InputSticker:
    given = Fields(value, "InputSticker must be an Object")
    if (source := find_source(call, given.text("sticker"))) is None:
        raise BadRequest("sticker not found")
    sticker_format = read_format(given.text("format") or usual_format or given.required("format"))
    emoji = first_emoji(given.need("emoji_list").array("emoji_list"))
    strings_of(given.array("keywords"))
    mask = read_mask_position(given.values.get("mask_position"))
    return InputSticker(source, sticker_format, present(emoji=emoji, mask_position=mask))


def read_format(name: str) -> str:
    if name not in _MOST_KILOBYTES:
        raise BadRequest("invalid sticker format specified")
    return name


def first_emoji(value: object) -> str:
    """A sticker shows only the first of its emoji."""
    listed = array_of(value, "string")
    if not 0 < len(listed) <= MAX_EMOJI:
        raise BadRequest("too many emoji specified" if listed else "emoji list must be non-empty")
    for emoji in listed:
        if not isinstance(emoji, str):
            raise BadRequest("emoji must be a string")
        if emoji.isascii() or any(each.isalpha() or each.isspace() for each in emoji.replace("\u2139", "")):
            raise BadRequest("expected a Unicode emoji")
    return str(listed[0])


def read_mask_position(value: object) -> JsonObject | None:
    if value is None:
        return None
    with parsing("mask position"):
        given = Fields(value, "MaskPosition must be an Object")
        if (point := given.required("point").strip().lower()) not in _MASK_POINTS:
            raise BadRequest("Wrong point specified in MaskPosition")
        return {"point": point} | {name: given.coordinate(name) for name in ("x_shift", "y_shift", "scale")}


def store_sticker(call: Call, sticker: InputSticker, use: str) -> File:
    """A new file, also for a file id. `use` is a set's type, "thumbnail", or "" if it is not known yet."""
    files, source = call.world.files, sticker.source
    if isinstance(source, Upload):
        upload = source
    elif is_file_id(source):
        upload = upload_again(files, known_file(call, source, "sticker"))
    elif sticker.format == "static":
        upload = placeholder_for(source)
    else:
        raise BadRequest(f"{sticker.format} stickers can't be uploaded by URL")
    limits = _MOST_KILOBYTES[sticker.format]
    if len(upload.data) > limits.get(use, limits[""]) << 10:
        raise BadRequest("file is too big")
    _check_content(upload, sticker.format, use)
    details = sticker.details | {
        "is_animated": sticker.format == "animated",
        "is_video": sticker.format == "video",
    }
    if use != "mask":
        details.pop("mask_position", None)
    return store_upload(files, upload, "sticker", 0, details)


def _check_content(upload: Upload, sticker_format: str, use: str) -> None:
    """Bytes that cannot be decoded pass, since tests use them as placeholders."""
    facts = upload.facts
    if not facts.format:
        return
    if sticker_format == "animated":
        raise BadRequest("STICKER_TGS_NOTGS")
    is_static = sticker_format == "static"
    if facts.format not in (("png", "webp") if is_static else ("webm",)):
        raise BadRequest("STICKER_PNG_NOPNG" if is_static else "STICKER_VIDEO_NOWEBM")
    is_small, is_full = facts.width == facts.height == SMALL_SIDE, max(facts.width, facts.height) == SIDE
    if not (is_small if use in ("custom_emoji", "thumbnail") else is_full or (is_small and not use)):
        raise BadRequest("STICKER_PNG_DIMENSIONS" if is_static else "STICKER_GIF_DIMENSIONS")
