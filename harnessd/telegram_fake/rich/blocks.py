"""Checks an InputRichMessage against Telegram's limits, and gives the RichMessage that results."""

from collections.abc import Callable
from typing import Any

from harnessd.telegram_fake.errors import BadRequest, parsing
from harnessd.telegram_fake.rich.showing import objects_in
from harnessd.telegram_fake.rich.text import TextReader, check_depth, cut
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.state.world import World
from harnessd.telegram_fake.wire.arguments import Fields

MAX_BLOCKS = 500
MAX_MEDIA = 50
MAX_COLUMNS = 20
MAX_ROW_BUTTONS = 8
MEDIA_BLOCKS = ("photo", "video", "animation", "audio", "voice_note", "document")
# The fields of each regular block. A name that ends in ! is required.
_FIELDS = {
    "paragraph": "text!",
    "heading": "text! size!",
    "pre": "text! language",
    "footer": "text!",
    "thinking": "text!",
    "divider": "",
    "anchor": "name!",
    "mathematical_expression": "expression!",
    "list": "items!",
    "blockquote": "blocks! credit",
    "expandable_blockquote": "text! credit",
    "pullquote": "text! credit",
    "collage": "blocks! caption",
    "slideshow": "blocks! caption",
    "details": "summary! blocks! is_open",
    "table": "cells! caption is_bordered is_striped is_compact",
    "buttons": "buttons! align",
    "map": "location! caption",
} | dict.fromkeys(MEDIA_BLOCKS, "caption")
_ROMAN = list(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"],
        strict=True,
    )
)

# Stores the file of an InputMedia, and gives the block that shows it.
LoadMedia = Callable[[Fields], JsonObject]


def read_rich_message(
    world: World, given: Fields, chat_type: str, load_media: LoadMedia, *, is_draft: bool = False
) -> JsonObject:
    sources = [name for name in ("blocks", "markdown", "html") if given.values.get(name)]
    if len(sources) != 1:
        raise BadRequest(
            "exactly one of html, markdown and blocks must be specified"
            if sources
            else "rich message must be non-empty"
        )
    reader = _BlockReader(
        TextReader(world, chat_type, not given.flag("skip_entity_detection")), load_media, is_draft
    )
    blocks = reader.blocks(given.array("blocks") or _parse(given), 0)
    if all(block["type"] == "divider" for block in blocks):
        raise BadRequest("RICH_MESSAGE_EMPTY")
    found = list(objects_in(blocks))
    references = {each["name"] for each in found if each.get("type") == "reference"}
    for link in found:
        if link.get("anchor_name") in references:
            link.update(type="reference_link", reference_name=link.pop("anchor_name"))
    return {"blocks": blocks} | present(is_rtl=given.flag("is_rtl"))


def _parse(given: Fields) -> list[JsonObject]:
    from harnessd.telegram_fake.rich.html import to_blocks  # the parsers are loaded on first use

    if not (markdown := given.text("markdown")):
        return to_blocks(cut(given.text("html")))
    from harnessd.telegram_fake.rich.markdown import to_html

    return to_blocks(to_html(cut(markdown)))


class _BlockReader:
    def __init__(self, text: TextReader, load_media: LoadMedia, is_draft: bool) -> None:
        self._text = text
        self._load_media = load_media
        self._is_draft = is_draft
        self._blocks = self._media = 0

    def blocks(self, values: list[Any], depth: int) -> list[JsonObject]:
        return [self._block(value, depth + 1) for value in values]

    def _count(self, blocks: int) -> None:
        self._blocks += blocks
        if self._blocks > MAX_BLOCKS:
            raise BadRequest("RICH_MESSAGE_BLOCKS_TOO_MANY")

    def _block(self, value: object, depth: int) -> JsonObject:
        self._count(1)
        check_depth(depth)
        with parsing("InputRichBlock"):
            given = Fields(value)
            if (kind := given.required("type")) not in _FIELDS:
                raise BadRequest(f'type "{kind}" is unsupported')
            required = [name[:-1] for name in _FIELDS[kind].split() if name.endswith("!")]
            for name in required:
                given.need(name)
        if kind == "thinking" and not self._is_draft:
            raise BadRequest("RICH_MESSAGE_BLOCK_UNSUPPORTED")
        block: JsonObject = {"type": kind}
        if kind in MEDIA_BLOCKS:
            self._media += 1
            if self._media > MAX_MEDIA:
                raise BadRequest("RICH_MESSAGE_MEDIA_TOO_MANY")
            block = self._load_media(given.nested(kind))
        for name in filter(given.has, _FIELDS[kind].replace("!", "").split()):
            if (field := self._field(given, name, depth)) or name in required:
                block[name] = field
        return block | _map_view(given) if kind == "map" else block

    def _field(self, given: Fields, name: str, depth: int) -> Any:
        kind = given.text("type")
        match name:
            case "caption" if kind != "table":
                caption = given.nested(name).need("text").values
                credit = self._text.read(caption.get("credit", ""), depth)
                return {"text": self._text.read(caption["text"], depth)} | present(credit=credit)
            case "text" | "summary" | "credit" | "caption":
                return self._text.read(given.values[name], depth, is_verbatim=kind == "pre")
            case "blocks":
                return self.blocks(given.array(name), depth)
            case "items":
                return self._items(given.array(name), depth)
            case "cells":
                return [self._row(row, depth) for row in given.array(name)]
            case "expression":
                return self._text.count(given.text(name))
            case "size":
                if not 1 <= given.integer(name) <= 6:
                    raise BadRequest("invalid section heading size specified")
                return given.integer(name)
            case "buttons":
                if not 0 < len(given.array(name)) <= MAX_ROW_BUTTONS:
                    raise BadRequest("invalid number of buttons specified")
                return [self._text.button(button, depth) for button in given.array(name)]
            case "location":
                point = {axis: given.nested(name).coordinate(axis) for axis in ("latitude", "longitude")}
                if not (abs(point["latitude"]) <= 90 and abs(point["longitude"]) <= 180):
                    raise BadRequest("invalid location specified")
                return point
        return given.flag(name) if name.startswith("is_") else given.text(name)

    def _items(self, values: list[Any], depth: int) -> list[JsonObject]:
        self._count(len(values))
        listed = list(map(Fields, values))
        if not listed:
            raise BadRequest("list must be non-empty")
        if len({bool(item.text("type")) for item in listed}) > 1:
            raise BadRequest("list must be either ordered or unordered")
        items = []
        for given in listed:
            style, value = given.text("type"), given.integer("value")
            item = {
                "label": _label(style, value),
                "blocks": self.blocks(given.need("blocks").array("blocks"), depth),
            }
            item |= present(has_checkbox=given.flag("has_checkbox"), is_checked=given.flag("is_checked"))
            items.append(item | ({"type": style, "value": value} if style else {}))
        return items

    def _row(self, values: object, depth: int) -> list[JsonObject]:
        self._count(1)
        if not isinstance(values, list):
            raise BadRequest('Field "cells" must be an Array of Arrays')
        row, columns = [], 0
        for given in map(Fields, values):
            spans = {name: given.integer(name) for name in ("colspan", "rowspan")}
            for name in (name for name, span in spans.items() if span < 0):
                raise BadRequest(f"invalid table cell {name} specified")
            if (columns := columns + max(1, spans["colspan"])) > MAX_COLUMNS:
                raise BadRequest("RICH_MESSAGE_TABLE_COLS_TOO_MANY")
            cell = present(
                text=self._text.read(given.values.get("text", ""), depth), is_header=given.flag("is_header")
            )
            cell |= {"align": given.text("align") or "left", "valign": given.text("valign") or "middle"}
            row.append(cell | {name: span for name, span in spans.items() if span > 1})
        return row


def _map_view(given: Fields) -> JsonObject:
    zoom, width, height = (given.integer(name) for name in ("zoom", "width", "height"))
    if not (
        0 <= zoom < 25 and width + height <= 10_000 and 0 <= max(width, height) <= 20 * min(width, height)
    ):
        raise BadRequest("invalid map properties specified")
    return {"zoom": zoom, "width": width, "height": height}


def _label(style: str, value: int) -> str:
    if style not in ("", "1", "a", "A", "i", "I"):
        raise BadRequest("invalid list item type specified")
    label = ""
    if style in ("a", "A"):
        while value > 0:
            value, letter = divmod(value - 1, 26)
            label = chr(ord("A") + letter) + label
    elif style in ("i", "I") and 0 < value < 4000:
        for worth, numeral in _ROMAN:
            count, value = divmod(value, worth)
            label += numeral * count
    return f"{(label.lower() if style.islower() else label) or value}." if style else "•"
