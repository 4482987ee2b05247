"""Checks RichText, counts it against the limits, and finds the entities in it."""

from typing import Any

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import InvalidLink, check_link, detect_on_server
from harnessd.telegram_fake.rich.showing import joined, plain_text
from harnessd.telegram_fake.rules.keyboards import checked_inline_button
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.state.world import World
from harnessd.telegram_fake.wire.arguments import Fields

MAX_CHARACTERS = 32_768
MAX_DEPTH = 16
MAX_STRING_BYTES = 35_000  # Telegram cuts a longer source or string without a word
_STYLES = ("bold", "italic", "underline", "strikethrough", "spoiler", "subscript", "superscript", "marked")
# For each type that wraps text: the string that goes with it.
_VALUES = {
    "url": "url",
    "email_address": "email_address",
    "phone_number": "phone_number",
    "bank_card_number": "bank_card_number",
    "mention": "username",
    "hashtag": "hashtag",
    "cashtag": "cashtag",
    "bot_command": "bot_command",
    "anchor_link": "anchor_name",
    "reference": "name",
    "reference_link": "reference_name",
}
_BUTTON_STYLES = ("", "danger", "success", "primary", "link")


def cut(text: str) -> str:
    return text.encode()[:MAX_STRING_BYTES].decode(errors="ignore")


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise BadRequest("RICH_MESSAGE_DEPTH_INVALID")


class TextReader:
    def __init__(self, world: World, chat_type: str, detects: bool) -> None:
        self._world = world
        self._chat_type = chat_type
        self._detects = detects
        self._characters = 0

    def read(self, value: object, depth: int, *, is_verbatim: bool = False) -> Any:
        """A string, one object, or a flat list of both."""
        pieces = joined(self._pieces(value, depth, is_verbatim))
        return pieces if len(pieces) > 1 else pieces[0] if pieces else ""

    def count(self, text: str) -> str:
        text = cut(text)
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise BadRequest("RICH_MESSAGE_TEXT_TOO_LONG")
        return text

    def button(self, value: object, depth: int) -> JsonObject:
        fields = Fields(value)
        text, style = (
            self.read(fields.need("text").values["text"], depth, is_verbatim=True),
            fields.text("style"),
        )
        button = checked_inline_button(
            fields.values | {"text": plain_text(text), "style": ""}, self._chat_type
        )
        if style not in _BUTTON_STYLES or (style == "link" and "callback_data" not in button):
            raise BadRequest("invalid button style specified")
        return button | {"text": text} | present(style=style)

    def _pieces(self, value: object, depth: int, is_verbatim: bool) -> list[Any]:
        if isinstance(value, str):
            text = self.count(value)
            return list(filter(None, _with_entities(text) if self._detects and not is_verbatim else [text]))
        if isinstance(value, list):
            return [piece for item in value for piece in self._pieces(item, depth, is_verbatim)]
        check_depth(depth + 1)
        piece = self._object(
            Fields(value, "RichText must be a String, an Array or an Object"), depth + 1, is_verbatim
        )
        return piece if isinstance(piece, list) else [piece]

    def _object(self, fields: Fields, depth: int, is_verbatim: bool) -> Any:
        kind = fields.required("type")
        piece: JsonObject = {"type": kind}
        match kind:
            case "anchor":
                return piece | {"name": fields.required("name")}
            case "mathematical_expression":
                return piece | {"expression": self.count(fields.required("expression"))}
            case "button":
                return piece | {"button": self.button(fields.nested("button").values, depth)}
            case "custom_emoji":
                emoji_id = str(fields.need("custom_emoji_id").integer("custom_emoji_id", 64))
                return piece | {
                    "custom_emoji_id": emoji_id,
                    "alternative_text": self.count(fields.text("alternative_text")),
                }
        if kind not in (*_STYLES, *_VALUES, "code", "date_time", "text_mention"):
            raise BadRequest(f'type "{kind}" is unsupported')
        is_verbatim = is_verbatim or kind not in (*_STYLES, "reference")
        piece["text"] = self.read(fields.need("text").values["text"], depth, is_verbatim=is_verbatim)
        if kind == "date_time":
            time = fields.need("unix_time").integer("unix_time")
            return piece | {"unix_time": time, "date_time_format": fields.text("date_time_format")}
        if kind == "text_mention":
            user = self._world.mentioned(fields.nested("user").need("id").integer("id", 64))
            return piece | {"user": user} if user else piece["text"]
        if kind == "url":
            url = _checked_url(fields.required("url"))
            return piece | {"url": url} if url else piece["text"]
        return piece | {_VALUES[kind]: fields.required(_VALUES[kind])} if kind in _VALUES else piece


def _checked_url(url: str) -> str:
    """A path or a foreign scheme fails the message. A bad web address only loses its link."""
    if not url.lower().startswith(("http://", "https://", "tg:")):
        raise BadRequest("RICH_MESSAGE_URL_INVALID")
    try:
        return check_link(url)
    except InvalidLink:
        return ""


def _with_entities(text: str) -> list[Any]:
    if not (entities := detect_on_server(text)):
        return [text]
    units, position = text.encode("utf-16-le"), 0
    pieces: list[Any] = []
    for entity in entities:
        start, end = 2 * entity.offset, 2 * (entity.offset + entity.length)
        kind, words = entity.type.replace("email", "email_address"), units[start:end].decode("utf-16-le")
        value = words[1:] if kind in ("mention", "hashtag", "cashtag", "bot_command") else words
        pieces += (
            units[position:start].decode("utf-16-le"),
            {"type": kind, "text": words, _VALUES[kind]: value},
        )
        position = end
    return [*pieces, units[position:].decode("utf-16-le")]
