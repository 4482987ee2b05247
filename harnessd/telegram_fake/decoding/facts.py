"""What decoding finds out about a file, and which files are worth decoding."""

import re

import msgspec

PICTURE = "picture"
PHOTO_SIDES = (90, 320, 800, 1280)
# Each group is named after its FFmpeg demuxer. Naming it keeps FFmpeg from following a playlist to other files.
_SIGNATURES = re.compile(
    rb"(?P<picture>\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP)|(?P<mp4>....ftyp)|(?P<webm>\x1aE\xdf\xa3)"
    rb"|(?P<ogg>OggS)|(?P<mp3>ID3|\xff[\xf2\xf3\xfa\xfb])|(?P<flac>fLaC)|(?P<wav>RIFF....WAVE)",
    re.DOTALL,
)


class Jpeg(msgspec.Struct):
    width: int
    height: int
    data: bytes


class Facts(msgspec.Struct):
    """All is empty for a file that cannot be decoded."""

    format: str = ""
    width: int = 0
    height: int = 0
    duration: int = 0
    title: str = ""
    performer: str = ""
    thumbnail: Jpeg | None = None
    # A picture, or a video's thumbnail, in each of Telegram's photo sizes below its own, smallest first.
    smaller: list[Jpeg] = []
    mp4: bytes = b""  # an animated GIF, converted


def container_of(data: bytes | memoryview) -> str | None:
    found = _SIGNATURES.match(data[:16])
    return found.lastgroup if found else None
