"""Sending files and albums, and getFile."""

from dataclasses import dataclass
from functools import partial

from harnessd.telegram_fake.errors import BadRequest, NotEmulated, parsing
from harnessd.telegram_fake.markup import Formatted, InvalidLink, check_link, clean_string
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.contents import read_caption, set_caption
from harnessd.telegram_fake.methods.sending import admit, deliver, find_target, send
from harnessd.telegram_fake.rules.media import media_content, store_upload
from harnessd.telegram_fake.rules.posting import new_id
from harnessd.telegram_fake.state.files import download_path, identifiers, size_index_of
from harnessd.telegram_fake.state.objects import CAPTIONED_KINDS, FILE_KINDS, ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.records import Chat, File
from harnessd.telegram_fake.wire.arguments import Arguments, Fields, array_of
from harnessd.telegram_fake.wire.multipart import Upload

MAX_ALBUM_ITEMS = 10
MAX_DOWNLOAD_BYTES = 20 << 20
_MAX_SIDE = 10_000
_MAX_DURATION_SECONDS = 86_400
_ATTACHED = "attach://"
_VISUAL_KINDS = ("photo", "video", "animation")
_ALBUM_KINDS = ("photo", "video", "audio", "document")
_MEASURES = {
    "animation": ("duration", "width", "height"),
    "audio": ("duration",),
    "video": ("duration", "width", "height"),
    "video_note": ("duration", "length"),
    "voice": ("duration",),
}
_LABELS = {"audio": ("title", "performer"), "sticker": ("emoji",)}


@dataclass(frozen=True, slots=True)
class InputMedia:
    """A file and its caption, read but not yet checked."""

    kind: str
    source: Upload | str
    caption: Formatted
    arguments: Arguments

    def content(
        self, call: Call, chat: Chat | None, too_long: str = "message caption is too long"
    ) -> ApiMessage:
        owner = call.bot.key if chat and chat.type == "private" else 0
        content = media_content(self._file(call, owner), self.kind)
        if self.kind in CAPTIONED_KINDS:
            set_caption(call.world, content, self.arguments, self.caption, too_long)
        content.has_media_spoiler = self.kind in _VISUAL_KINDS and self.arguments.flag("has_spoiler")
        return content

    def _file(self, call: Call, owner: int) -> File:
        source = self.source
        if isinstance(source, str):
            if "." not in source:
                return _known_file(call, source, self.kind)
            source = _placeholder_for(source)
        return store_upload(call.world.files, source, self.kind, owner, self._details())

    def _details(self) -> JsonObject:
        measures = {
            name: self.arguments.clamped(
                name, 0, 0, _MAX_DURATION_SECONDS if name == "duration" else _MAX_SIDE
            )
            for name in _MEASURES.get(self.kind, ())
        }
        labels = {name: clean_string(self.arguments.text(name)) for name in _LABELS.get(self.kind, ())}
        return present(**measures, **labels)


def find_source(call: Call, reference: str, field: str = "") -> Upload | str | None:
    """An upload, or else a file id or a URL."""
    if reference.startswith(_ATTACHED):
        return call.params.uploads.get(reference.removeprefix(_ATTACHED))
    return reference or call.params.uploads.get(field)


def read_input_media(call: Call, value: object, *, for_album: bool = False) -> InputMedia:
    with parsing("InputMedia"):
        fields = Fields(value)
        caption = read_caption(fields)
        kind = fields.required("type")
        source = find_source(call, fields.text("media"))
        if source is None:
            raise BadRequest("media not found")
        if kind == "live_photo":
            raise NotEmulated("live_photo")
        if kind == "animation" and for_album:
            raise BadRequest('type "animation" can\'t be used in sendMediaGroup')
        if kind not in (*_ALBUM_KINDS, "animation"):
            raise BadRequest(f'type "{kind}" is unsupported')
    return InputMedia(kind, source, caption, fields)


def _send_file(kind: str, call: Call) -> ApiMessage:
    source = find_source(call, call.params.text(kind), kind)
    if source is None:
        raise BadRequest(f"there is no {kind.replace('_', ' ')} in the request")
    caption = read_caption(call.params) if kind in CAPTIONED_KINDS else Formatted("", [])
    target = find_target(call)
    return send(
        call, target, kind, InputMedia(kind, source, caption, call.params).content(call, target.chat)
    ).message


for _kind in FILE_KINDS:
    method("send" + _kind.title().replace("_", ""))(partial(_send_file, _kind))


@method("sendMediaGroup")
def send_media_group(call: Call) -> list[ApiMessage]:
    call.params.required("media")
    listed = array_of(call.params.json("media", "media"), "InputMedia")
    items = [read_input_media(call, value, for_album=True) for value in listed]
    target = find_target(call, with_keyboard=False)
    kinds = [item.kind for item in items]
    _check_album(kinds)
    contents = [item.content(call, target.chat) for item in items]
    admit(call, target, *kinds)
    group_id = new_id() if len(items) > 1 else ""
    for content in contents:
        content.media_group_id = group_id
    return [
        deliver(call, target, kind, content).message for kind, content in zip(kinds, contents, strict=True)
    ]


@method("getFile")
def get_file(call: Call) -> JsonObject:
    if not (file_id := call.params.text("file_id")):
        raise BadRequest("file_id not specified")
    file = call.world.files.by_id(file_id, call.bot.key)
    if file is None:
        raise BadRequest("invalid file_id")
    if file.size > MAX_DOWNLOAD_BYTES:
        raise BadRequest("file is too big")
    return identifiers(file, size_index_of(file_id)) | {"file_path": download_path(file)}


def _check_album(kinds: list[str]) -> None:
    if not kinds:
        raise BadRequest("there are no messages to send")
    if len(kinds) > MAX_ALBUM_ITEMS:
        raise BadRequest("too many messages to send as an album")
    for kind in ("document", "audio"):
        if kind in kinds and len(set(kinds)) > 1:
            raise BadRequest(f"{kind} can't be mixed with other media types")


def _known_file(call: Call, file_id: str, kind: str) -> File:
    file = call.world.files.by_id(file_id)
    if file is None:
        raise BadRequest("wrong remote file identifier specified: can't unserialize it")
    if file.owner not in (0, call.bot.key):
        raise BadRequest("wrong file identifier/HTTP URL specified")
    if (file.kind == "photo") != (kind == "photo"):
        names = (name.title().replace("_", "") for name in (file.kind, kind))
        raise BadRequest("can't use file of type {} as {}".format(*names))
    return file


def _placeholder_for(url: str) -> Upload:
    """The fake fetches nothing. A file given by URL has that URL as its content."""
    try:
        url = check_link(url, http_only=True)
    except InvalidLink as error:
        raise BadRequest(f"invalid file HTTP URL specified: {str(error).rpartition(': ')[2]}") from None
    return Upload(url.partition("?")[0].rpartition("/")[2], "", memoryview(url.encode()))
