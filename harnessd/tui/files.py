"""Files on this side of the connection: those that the person attaches, saves or looks at."""

import base64
import io
import mimetypes
import shlex
from itertools import count
from pathlib import Path

from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from harnessd.errors import HarnessError
from harnessd.frontend.frames import Json

_MOST_BYTES = 20 * 1024 * 1024
_MOST_PIXELS = 50_000_000
_PICTURE_CELLS = (64, 20)


def attached(rest: str) -> tuple[str, list[Json]]:
    """The text and the file of `/attach PATH [TEXT]`."""
    source = io.StringIO(rest)
    words = shlex.shlex(source, posix=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        if not (name := words.get_token()):
            raise ValueError("name a file")
        with Path(name).expanduser().open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise HarnessError(f"cannot attach that: {error}", "Write /attach PATH [TEXT]") from None
    if len(data) > _MOST_BYTES:
        raise HarnessError(f"{name} is over {_MOST_BYTES >> 20} MiB")
    kind = mimetypes.guess_type(name, strict=False)[0] or ("audio/ogg" if name.endswith(".ogg") else "")
    return source.read(), [
        {
            "name": Path(name).name,
            "mime_type": kind,
            "data": base64.b64encode(data).decode(),
        }
    ]


def save(name: str, data: bytes) -> Path:
    """In the current directory. The agent chose the name, so nothing is replaced and no dot file is made."""
    wanted = Path(Path(name).name.lstrip(".") or "file")
    for number in count(1):
        path = Path.cwd() / (wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}"))
        try:
            with path.open("xb") as file:
                file.write(data)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise HarnessError(f"cannot save {path}: {error.strerror}") from None
    return path


def picture(data: bytes) -> list[Strip]:
    """Two pixels to a cell, which any terminal with colours can show. Nothing if it cannot be decoded."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            if image.width * image.height > _MOST_PIXELS:
                return []
            image.thumbnail((_PICTURE_CELLS[0], 2 * _PICTURE_CELLS[1]))
            small = Image.new("RGBA", image.size, "white")
            small.alpha_composite(image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return []
    pixels = small.tobytes()

    def color(x: int, y: int) -> Color:
        start = 4 * (min(y, small.height - 1) * small.width + x)
        return Color.from_rgb(*pixels[start : start + 3])

    return [
        Strip(Segment("▀", Style(color=color(x, y), bgcolor=color(x, y + 1))) for x in range(small.width))
        for y in range(0, small.height, 2)
    ]
