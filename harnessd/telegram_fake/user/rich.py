"""A user sends a rich message."""

from functools import partial

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.methods.input_media import placeholder_for
from harnessd.telegram_fake.methods.rich import MEDIA_LINK, is_web_file, media_block
from harnessd.telegram_fake.rich.blocks import needed_permissions, read_rich_message
from harnessd.telegram_fake.rules.media import media_content, store_upload
from harnessd.telegram_fake.state.objects import CAPTIONED_KINDS, ApiMessage, JsonObject
from harnessd.telegram_fake.state.records import Post
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.seat import Seat
from harnessd.telegram_fake.user.writing import say
from harnessd.telegram_fake.wire.arguments import Fields


@action("rich")
def send_rich(
    seat: Seat, markdown: str = "", *, html: str = "", reply_to: int | None = None, thread: int | None = None
) -> Post:
    """The user sends a rich message, which has `rich_message` and no `text`.

    markdown: its content, in Rich Markdown; a file is a web address or tg://photo?id=FILE_ID
    html: its content, in Rich HTML instead
    """
    if markdown and html:
        raise Impossible("give Markdown or HTML, not both")
    given = Fields({"html": html} if html else {"markdown": markdown})
    rich = read_rich_message(seat.world, given, seat.chat.type, partial(_load_media, seat))
    for permission in needed_permissions(rich) if seat.chat.type != "channel" else ():
        seat.need(permission)
    return say(seat, "rich_message", ApiMessage(rich_message=rich), reply_to, thread)


def _load_media(seat: Seat, given: Fields) -> JsonObject:
    files, reference = seat.world.files, given.text("media")
    link = MEDIA_LINK.fullmatch(reference)
    file = files.original(link[1]) if link else None
    if is_web_file(reference):
        kind = given.text("type").removesuffix("_note")
        file = store_upload(files, placeholder_for(reference), kind, seat.bot.key, {})
    if not file or file.kind not in CAPTIONED_KINDS - {"live_photo"}:
        raise Impossible(
            f"{reference!r} is neither a public address nor a file that a rich message can hold",
            "Write tg://photo?id=FILE_ID, after: harnessctl register-file FILE_ID FILE --kind photo",
        )
    return media_block(file.kind, media_content(file, file.kind), given)
