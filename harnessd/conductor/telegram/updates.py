"""The parts of Telegram's updates that the connector reads."""

import msgspec
from msgspec import field

from harnessd.conductor.chat.wording import quotation
from harnessd.conductor.telegram.rich_text import Entity
from harnessd.conductor.telegram.typed import with_marks

WANTED = ("message", "edited_message", "callback_query", "my_chat_member")
_MEDIA = {
    "animation": ("animation.mp4", "video/mp4"),
    "document": ("file", "application/octet-stream"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
}
_UNREADABLE = ("sticker", "location", "contact", "poll", "dice", "story", "checklist")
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


class Quoted(msgspec.Struct):
    """The message that is replied to, or the part of it that was selected."""

    message_id: int = 0
    text: str = ""
    caption: str = ""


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
    message_thread_id: int | None = None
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
    sticker: object = None
    location: object = None
    contact: object = None
    poll: object = None
    dice: object = None
    story: object = None
    checklist: object = None

    @property
    def words(self) -> str:
        """What was forwarded is someone else's words, and so never a command."""
        words = with_marks(self.text or self.caption, self.entities or self.caption_entities)
        return quotation("Forwarded", words) if words and self.forward_origin else words

    @property
    def quoted(self) -> str:
        source = self.quote or self.reply_to_message
        return (source.text or source.caption) if source else ""

    @property
    def topic(self) -> int | None:
        return self.message_thread_id if self.is_topic_message else None

    @property
    def may_continue(self) -> bool:
        """Whether the next message may be the rest of this one."""
        return len(self.text) >= _CUT_CHARACTERS

    @property
    def file(self) -> File | None:
        """With a name and a type, even where Telegram gives none. Of a photo, the largest size."""
        if self.photo:
            return File(self.photo[-1].file_id, "photo.jpg", "image/jpeg", self.photo[-1].file_size)
        for kind, (name, mime_type) in _MEDIA.items():
            if file := getattr(self, kind):
                return File(file.file_id, file.file_name or name, file.mime_type or mime_type, file.file_size)
        return None

    @property
    def is_unreadable(self) -> bool:
        """Whether a person sent something that is neither text nor a file."""
        return any(getattr(self, kind) is not None for kind in _UNREADABLE)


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
        """The same for a redelivery. An id alone is not, as Telegram starts them anew after a quiet week."""
        if self.message:
            return f"{self.update_id}:{self.message.chat.id}:{self.message.message_id}:{self.message.date}"
        if edited := self.edited_message:
            # Without the id, as Telegram reports an edit again when something else about the message changes.
            return f"edit:{edited.chat.id}:{edited.message_id}:{edited.edit_date}"
        return f"{self.update_id}:{self.callback_query.id if self.callback_query else ''}"
