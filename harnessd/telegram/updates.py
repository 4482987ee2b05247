"""The parts of Telegram's updates that the connector reads."""

import msgspec
from msgspec import field

WANTED = ("message", "callback_query", "my_chat_member")
_MEDIA = {
    "animation": ("animation.mp4", "video/mp4"),
    "document": ("file", "application/octet-stream"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
}
_UNREADABLE = ("sticker", "location", "contact", "poll", "dice", "story", "checklist")


class Party(msgspec.Struct):
    """A user or a chat."""

    id: int
    username: str = ""


class File(msgspec.Struct):
    file_id: str
    file_name: str = ""
    mime_type: str = ""
    file_size: int = 0


class Quoted(msgspec.Struct):
    message_id: int


class Message(msgspec.Struct):
    message_id: int
    chat: Party
    date: int = 0
    sender: Party | None = field(name="from", default=None)
    text: str = ""
    caption: str = ""
    reply_to_message: Quoted | None = None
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
        return self.text or self.caption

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
    sender: Party = field(name="from")
    message: Message | None = None
    data: str = ""


class Membership(msgspec.Struct):
    """The bot was blocked or unblocked, added or removed."""

    chat: Party


class Numbered(msgspec.Struct):
    update_id: int


class Update(Numbered):
    message: Message | None = None
    callback_query: Tap | None = None
    my_chat_member: Membership | None = None

    @property
    def key(self) -> str:
        """The same for a redelivery. An id alone is not, as Telegram starts them anew after a quiet week."""
        if self.message:
            return f"{self.update_id}:{self.message.chat.id}:{self.message.message_id}:{self.message.date}"
        return f"{self.update_id}:{self.callback_query.id if self.callback_query else ''}"
