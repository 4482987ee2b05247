"""A user sends a rich message."""

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.rich.blocks import read_rich_message
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject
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

    markdown: its content, in Rich Markdown
    html: its content, in Rich HTML instead
    """
    rich = read_rich_message(
        seat.world, Fields({"markdown": markdown, "html": html}), seat.chat.type, _refuse_media
    )
    return say(seat, "rich_message", ApiMessage(rich_message=rich), reply_to, thread)


def _refuse_media(_media: Fields) -> JsonObject:
    raise Impossible("a user's rich message cannot hold media in the fake", "Send the file on its own")
