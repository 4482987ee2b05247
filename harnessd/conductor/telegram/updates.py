"""The parts of Telegram's updates that the connector reads."""

import re

import msgspec
from msgspec import field

from harnessd.conductor.chat.wording import quotation
from harnessd.conductor.telegram.rich_message import Block, flattened, markdown
from harnessd.conductor.telegram.rich_text import Entity
from harnessd.conductor.telegram.typed import with_marks
from harnessd.service import log

WANTED = ("message", "edited_message", "callback_query", "my_chat_member")
_MEDIA = {
    "animation": ("animation.mp4", "video/mp4"),
    "document": ("file", "application/octet-stream"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
}
_FILE_BLOCKS = {kind: kind for kind in ("photo", *_MEDIA)} | {"voice_note": "voice"}
# The fields of what Telegram itself says in a chat, such as that someone joined. Nobody expects an answer to it.
_SERVICE = (
    r"(new|left|delete|video|community)_chat_|chat_(owner|background)|(general_)?forum_topic|pinned_message|boost_added"
    r"|checklist_tasks|poll_option|write_access|connected_website|proximity_alert|.*_(created|changed|completed)$"
)
_ENVELOPE = ("message_id", "date", "chat", "from", "is_topic_message", "message_thread_id")
# An app cuts a long text into messages of up to 4,096 characters, between lines.
_CUT_CHARACTERS = 3800


class Peer(msgspec.Struct):
    """A user or a chat."""

    id: int
    username: str = ""


class File(msgspec.Struct):
    file_id: str
    file_name: str = ""
    mime_type: str = ""
    file_size: int = 0


class Rich(msgspec.Struct):
    blocks: list[Block]


class Quoted(msgspec.Struct):
    """The message that is replied to, or the part of it that was selected."""

    message_id: int = 0
    text: str = ""
    caption: str = ""
    rich_message: Rich | None = None


class Incoming(msgspec.Struct):
    message_id: int
    chat: Peer
    date: int = 0
    sender: Peer | None = field(name="from", default=None)
    text: str = ""
    caption: str = ""
    entities: list[Entity] = []
    caption_entities: list[Entity] = []
    reply_to_message: Quoted | None = None
    quote: Quoted | None = None
    forward_origin: object = None
    edit_date: int = 0
    is_topic_message: bool = False
    message_thread_id: int = 0
    migrate_to_chat_id: int = 0
    migrate_from_chat_id: int = 0
    media_group_id: str = ""
    photo: list[File] = []
    animation: File | None = None
    document: File | None = None
    video: File | None = None
    video_note: File | None = None
    audio: File | None = None
    voice: File | None = None
    rich_message: Rich | None = None
    is_service: bool = False  # set by `read_update`

    @property
    def words(self) -> str:
        """What was forwarded is someone else's words, and so never a command."""
        words = with_marks(self.text or self.caption, self.entities or self.caption_entities)
        words = markdown(self.rich_message.blocks) if self.rich_message else words
        return quotation("Forwarded", words) if words and self.forward_origin else words

    @property
    def quoted(self) -> str:
        source = self.quote or self.reply_to_message or Quoted()
        return markdown(source.rich_message.blocks) if source.rich_message else source.text or source.caption

    @property
    def topic(self) -> int:
        return self.message_thread_id if self.is_topic_message else 0

    @property
    def may_continue(self) -> bool:
        """Whether the next message may be the rest of this one."""
        return len(self.text) >= _CUT_CHARACTERS

    @property
    def files(self) -> list[File]:
        """With a name and a type, even where Telegram gives none. Of a photo, the largest size."""
        if self.rich_message:
            blocks = (
                each for each in flattened(self.rich_message.blocks) if each.get("type") in _FILE_BLOCKS
            )
            found = [
                (_FILE_BLOCKS[each["type"]], msgspec.convert(each[each["type"]], File | list[File]))
                for each in blocks
            ]
        else:
            # An animation is repeated as a document.
            found = [(kind, getattr(self, kind)) for kind in ("photo", *_MEDIA) if getattr(self, kind)][:1]
        return [_named(kind, file) for kind, file in found]


def _named(kind: str, file: File | list[File]) -> File:
    if isinstance(file, list):
        return File(file[-1].file_id, "photo.jpg", "image/jpeg", file[-1].file_size)
    name, mime_type = _MEDIA[kind]
    return File(file.file_id, file.file_name or name, file.mime_type or mime_type, file.file_size)


class Tap(msgspec.Struct):
    id: str
    sender: Peer = field(name="from")
    message: Incoming | None = None
    data: str = ""


class Membership(msgspec.Struct):
    """The bot was blocked or unblocked, added or removed."""

    chat: Peer


class Numbered(msgspec.Struct):
    update_id: int


class Update(Numbered):
    message: Incoming | None = None
    edited_message: Incoming | None = None
    callback_query: Tap | None = None
    my_chat_member: Membership | None = None

    @property
    def key(self) -> str:
        """Identifies an update that is delivered again. Its id would not: Telegram reuses ids after a quiet week."""
        if self.message:
            return f"{self.update_id}:{self.message.chat.id}:{self.message.message_id}:{self.message.date}"
        if edited := self.edited_message:
            # Without the id, as Telegram reports an edit again when something else about the message changes.
            return f"edit:{edited.chat.id}:{edited.message_id}:{edited.edit_date}"
        return f"{self.update_id}:{self.callback_query.id if self.callback_query else ''}"


class _Fields(Numbered):
    message: dict[str, msgspec.Raw] = {}


def read_update(raw: msgspec.Raw) -> Update:
    """A message of a shape that cannot be read comes back without content, so that its sender is still told."""
    try:
        update = msgspec.json.decode(raw, type=Update)
        if update.message and not (update.message.files or update.message.words):
            update.message.is_service = any(
                re.match(_SERVICE, name) for name in msgspec.json.decode(raw, type=_Fields).message
            )
        return update
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        fields = msgspec.json.decode(raw, type=_Fields)
        log.exception("an update from Telegram could not be read", update=fields.update_id)
        envelope = msgspec.json.encode(
            {name: value for name, value in fields.message.items() if name in _ENVELOPE}
        )
        return Update(
            fields.update_id, msgspec.json.decode(envelope, type=Incoming) if fields.message else None
        )
