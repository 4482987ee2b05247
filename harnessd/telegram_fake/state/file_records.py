"""The records of files, and of the sticker sets and games made of them."""

from harnessd.telegram_fake.state.objects import JsonObject
from harnessd.telegram_fake.state.records import Record


class File(Record):
    key: int
    kind: str
    salt: str
    owner: int  # the bot that knows it by its plain id; 0 if all do
    size: int
    name: str
    mime_type: str
    details: JsonObject = {}
    decoded: tuple[str, int, int] | None = None  # its true format, width and height
    supports_streaming: bool = False
    downloaders: frozenset[int] = frozenset()  # the other bots to which getFile has given its path


class StickerSet(Record):
    """Its key is its name in lower case."""

    name: str
    title: str
    bot: int
    type: str
    needs_repainting: bool = False
    files: list[int] = []
    thumbnail: JsonObject | None = None


class CustomEmoji(Record):
    file: int


class Game(Record):
    """Its key is BOT:SHORT_NAME."""

    fields: JsonObject


class Scores(Record):
    """One game's scores in one chat."""

    by_user: dict[int, int] = {}


class FileAlias(Record):
    """A file_id that a test has given to one of the fake's files."""

    file_id: str
