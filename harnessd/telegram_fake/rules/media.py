"""Turns a file into the content of a message."""

import os
import re
import struct

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import clean_string
from harnessd.telegram_fake.state.files import Files, identifiers
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.records import File
from harnessd.telegram_fake.wire.multipart import Upload

MAX_PHOTO_BYTES = 10 << 20
MAX_PHOTO_PERIMETER = 10_000
MAX_PHOTO_RATIO = 20
_PHOTO_SIDES = (90, 320, 800, 1280)
_UNKNOWN_DIMENSIONS = (800, 600)
_MAX_NAME_CHARACTERS = 255
_MAX_JPEG_SEGMENTS = 1000
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# SVG, HTML, JSON, PDF, archives, sound and video. Unknown bytes pass, since tests use them as placeholders.
_NOT_A_PHOTO = re.compile(
    rb'(\xef\xbb\xbf)?\s*(<\?xml|<svg|<!doctype|<html|\{\s*"|%PDF-)|PK\x03\x04|\x1f\x8b\x08|OggS|ID3[\x02-\x04]'
    rb"|\x1aE\xdf\xa3|....ftyp(isom|mp4|qt)",
    re.IGNORECASE | re.DOTALL,
)
_SIGNATURE_BYTES = 256
_USUAL_MIME_TYPES = {
    "animation": "video/mp4",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "voice": "audio/ogg",
}
# The fields that Telegram always gives, for files that do not say.
_USUAL_DETAILS: dict[str, JsonObject] = {
    "animation": {"width": 320, "height": 320, "duration": 0},
    "audio": {"duration": 0},
    "sticker": {"width": 512, "height": 512, "is_animated": False, "is_video": False, "type": "regular"},
    "video": {"width": 320, "height": 320, "duration": 0},
    "video_note": {"length": 240, "duration": 0},
    "voice": {"duration": 0},
}


def store_upload(files: Files, upload: Upload, kind: str, owner: int, details: JsonObject) -> File:
    size = len(upload.data)
    if not size:
        raise BadRequest("file must be non-empty")
    name = clean_string(upload.file_name).replace("\\", "/").rpartition("/")[2][-_MAX_NAME_CHARACTERS:]
    if kind == "photo":
        details = _photo_details(upload.data)
    elif kind == "sticker":
        details = details | present(is_animated=name.endswith(".tgs"), is_video=name.endswith(".webm"))
    return files.add(upload.data, kind, owner, name, _mime_type(name, kind), details)


def media_content(file: File, kind: str) -> ApiMessage:
    content = ApiMessage()
    if kind == "photo":
        content.photo = photo_sizes(file)
        return content
    named = kind not in ("sticker", "video_note", "voice")
    typed = kind not in ("sticker", "video_note")
    labels = present(file_name=named and file.name, mime_type=typed and file.mime_type)
    details = file.details if kind == file.kind else {}
    setattr(content, kind, labels | _USUAL_DETAILS.get(kind, {}) | details | identifiers(file))
    if kind == "animation":
        content.document = labels | identifiers(file)  # for bots older than animations
    return content


def photo_sizes(file: File) -> list[JsonObject]:
    """Smallest first. Every size downloads as the original."""
    width, height = file.details["width"], file.details["height"]
    longest = max(width, height)
    sides = [side for side in _PHOTO_SIDES if side < longest]
    if longest <= _PHOTO_SIDES[-1]:
        sides.append(longest)
    return [
        identifiers(file, index)
        | {"width": max(1, width * side // longest), "height": max(1, height * side // longest)}
        for index, side in enumerate(sides)
    ]


def _mime_type(name: str, kind: str) -> str:
    import mimetypes  # slow to load, and most runs upload nothing

    guessed = mimetypes.guess_type("file" + os.path.splitext(name)[1])[0]
    return guessed or _USUAL_MIME_TYPES.get(kind, "application/octet-stream")


def _photo_details(data: memoryview) -> JsonObject:
    if len(data) > MAX_PHOTO_BYTES:
        raise BadRequest(
            f"file of size {len(data)} bytes is too big for a photo; the maximum size is {MAX_PHOTO_BYTES} bytes"
        )
    if _NOT_A_PHOTO.match(data[:_SIGNATURE_BYTES]):
        raise BadRequest("IMAGE_PROCESS_FAILED")
    try:
        width, height = _dimensions(data)
    except struct.error:
        width, height = _UNKNOWN_DIMENSIONS
    if not width or not height:
        width, height = _UNKNOWN_DIMENSIONS
    if width + height > MAX_PHOTO_PERIMETER or max(width, height) > MAX_PHOTO_RATIO * min(width, height):
        raise BadRequest("PHOTO_INVALID_DIMENSIONS")
    return {"width": width, "height": height}


def _dimensions(data: memoryview) -> tuple[int, ...]:
    head = bytes(data[:16])
    if head.startswith(b"\x89PNG\r\n\x1a\n") and head.endswith(b"IHDR"):
        return struct.unpack_from(">II", data, 16)
    if head.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    position = 2
    for _ in range(_MAX_JPEG_SEGMENTS if head.startswith(b"\xff\xd8") else 0):
        lead, marker, length = struct.unpack_from(">BBH", data, position)
        if lead != 0xFF:
            break
        if marker in _JPEG_FRAME_MARKERS:
            return struct.unpack_from(">HH", data, position + 5)[::-1]
        position += 2 + length
    return _UNKNOWN_DIMENSIONS
