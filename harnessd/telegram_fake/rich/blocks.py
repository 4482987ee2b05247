"""Checks an InputRichMessage against Telegram's limits, and gives the RichMessage that results."""

from collections.abc import Callable
from typing import Any

from harnessd.telegram_fake.errors import BadRequest, LateRefusal
from harnessd.telegram_fake.rich.showing import objects_in
from harnessd.telegram_fake.rich.text import TextReader, check_depth, cut
from harnessd.telegram_fake.rules.rights import NEEDED_TO_SEND
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.state.world import World
from harnessd.telegram_fake.wire.arguments import Fields, each_of, is_on_earth

MAX_BLOCKS = 500
MAX_MEDIA = 50
MAX_COLUMNS = 20
MAX_ROW_BUTTONS = 8
ALIGNMENTS = {"align": ("left", "center", "right"), "valign": ("top", "middle", "bottom")}
MEDIA_BLOCKS = ("photo", "video", "animation", "audio", "voice_note", "document")
# The fields of each block. One marked ! must be given. One marked = may be left out, but is shown even then.
_FIELDS = {
    "paragraph": "text=",
    "heading": "text= size!",
    "pre": "text= language",
    "footer": "text=",
    "thinking": "text=",
    "divider": "",
    "anchor": "name!",
    "mathematical_expression": "expression!",
    "list": "items=",
    "blockquote": "blocks= credit",
    "expandable_blockquote": "text= credit",
    "pullquote": "text= credit",
    "collage": "blocks= caption",
    "slideshow": "blocks= caption",
    "details": "summary= blocks= is_open",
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
    is_rtl, detects = given.flag("is_rtl"), not given.flag("skip_entity_detection")
    source = next(filter(given.has, ("blocks", "markdown", "html")), None)  # of several, the first counts
    if source is None:
        raise BadRequest("rich message must be non-empty")
    reader = _BlockReader(TextReader(world, chat_type, detects), load_media, is_draft, source == "blocks")
    blocks = reader.blocks(given.values[source] if source == "blocks" else _parse(given, source), 0)
    if all(block["type"] == "divider" for block in blocks):
        raise LateRefusal("RICH_MESSAGE_EMPTY")
    found = list(objects_in(blocks))
    references = {each["name"] for each in found if each.get("type") == "reference"}
    for link in found:
        if link.get("anchor_name") in references:
            link.update(type="reference_link", reference_name=link.pop("anchor_name"))
    return {"blocks": blocks} | present(is_rtl=is_rtl)


def needed_permissions(rich: JsonObject) -> set[str]:
    """What its media take of a group's member."""
    kinds = {each.get("type") for each in objects_in(rich)}
    return {NEEDED_TO_SEND[kind.removesuffix("_note")][0] for kind in MEDIA_BLOCKS if kind in kinds}


def _parse(given: Fields, language: str) -> list[JsonObject]:
    from harnessd.telegram_fake.rich.html import to_blocks  # the parsers are loaded on first use

    source = cut(given.text(language))
    if language == "html":
        return to_blocks(source)
    from harnessd.telegram_fake.rich.markdown import to_html

    return to_blocks(to_html(source))


class _BlockReader:
    def __init__(self, text: TextReader, load_media: LoadMedia, is_draft: bool, is_from_json: bool) -> None:
        self._text = text
        self._load_media = load_media
        self._is_draft = is_draft
        self._is_from_json = is_from_json
        self._blocks = self._media = 0

    def blocks(self, values: object, depth: int) -> list[JsonObject]:
        return self._each(values, "InputRichBlock", self._block, depth + 1)

    def _each(
        self, values: Any, what: str, read: Callable[[Any, int], JsonObject], depth: int
    ) -> list[JsonObject]:
        """A refusal names the object only if the bot wrote it."""
        if self._is_from_json:
            return each_of(values, what, lambda value: read(value, depth))
        return [read(value, depth) for value in values]

    def _count(self, blocks: int) -> None:
        self._blocks += blocks
        if self._blocks > MAX_BLOCKS:
            raise LateRefusal("RICH_MESSAGE_BLOCKS_TOO_MANY")

    def _block(self, value: object, depth: int) -> JsonObject:
        self._count(1)
        check_depth(depth)
        given = Fields(value, "Object expected as InputRichMessageBlock")
        if (kind := given.required("type")) not in _FIELDS:
            raise BadRequest(f'type "{kind}" is unsupported')
        if kind == "thinking" and not self._is_draft:
            raise LateRefusal("RICH_MESSAGE_BLOCK_UNSUPPORTED")
        block: JsonObject = {"type": kind}
        if kind in MEDIA_BLOCKS:
            self._media += 1
            if self._media > MAX_MEDIA:
                raise LateRefusal("RICH_MESSAGE_MEDIA_TOO_MANY")
            if (media_kind := given.nested(kind).required("type")) != kind:
                raise BadRequest(f'Unexpected media type "{media_kind}" for block "{kind}"')
            block = self._load_media(given.nested(kind))
        for marked in _FIELDS[kind].split():
            name = marked.rstrip("!=")
            field = self._field(given.need(name) if marked.endswith("!") else given, name, depth)
            if field or name != marked:
                block[name] = field
        return block | _map_view(given) if kind == "map" else block

    def _field(self, given: Fields, name: str, depth: int) -> Any:
        kind, value = given.text("type"), given.values.get(name)
        match name:
            case "caption" if kind != "table" and value is not None:
                caption = Fields(value, "RichBlockCaption must be an object").values
                text, credit = (self._text.read(caption.get(part), depth) for part in ("text", "credit"))
                return (text or credit) and {"text": text} | present(credit=credit)
            case "text" | "summary" | "credit" | "caption":
                return self._text.read(value, depth, is_verbatim=kind == "pre")
            case "blocks":
                return self.blocks(value, depth)
            case "items":
                return self._items(value, depth)
            case "cells":
                return [self._row(row, depth) for row in given.array(name)]
            case "align":
                return _alignment(given, name, "")
            case "expression":
                return self._text.count(given.text(name))
            case "size":
                if not 1 <= given.integer(name) <= 6:
                    raise LateRefusal("invalid section heading size specified")
                return given.integer(name)
            case "buttons":
                if not 0 < len(given.array(name)) <= MAX_ROW_BUTTONS:
                    raise LateRefusal("invalid number of buttons specified")
                return self._each(value, "RichMessageButton", self._text.button, depth)
            case "location":
                point = {axis: given.nested(name).coordinate(axis) for axis in ("latitude", "longitude")}
                if not is_on_earth(**point):
                    raise LateRefusal("invalid location specified")
                return point
        return given.flag(name) if name.startswith("is_") else given.text(name)

    def _items(self, values: object, depth: int) -> list[JsonObject]:
        items = self._each(values, "InputRichBlockListItem", self._item, depth)
        if not items:
            raise LateRefusal("list must be non-empty")
        if len({"type" in item for item in items}) > 1:
            raise LateRefusal("list must be either ordered or unordered")
        return items

    def _item(self, value: object, depth: int) -> JsonObject:
        self._count(1)
        given = Fields(value, "Object expected as InputRichBlockListItem")
        blocks = self.blocks(given.values.get("blocks"), depth) or [{"type": "paragraph", "text": ""}]
        has_box, is_checked = given.flag("has_checkbox"), given.flag("is_checked")
        style, number = given.text("type"), given.integer("value")
        item = {"label": _label(style, number), "blocks": blocks}
        item |= present(has_checkbox=has_box, is_checked=has_box and is_checked)
        return item | ({"type": style, "value": number} if style else {})

    def _row(self, values: object, depth: int) -> list[JsonObject]:
        self._count(1)
        row = self._each(values, "PageBlockTableCell", self._cell, depth)
        if sum(cell.get("colspan", 1) for cell in row) > MAX_COLUMNS:
            raise LateRefusal("RICH_MESSAGE_TABLE_COLS_TOO_MANY")
        return row

    def _cell(self, value: object, depth: int) -> JsonObject:
        given = Fields(value, "RichBlockTableCell must be an object")
        is_header = given.flag("is_header")
        cell = present(text=self._text.read(given.values.get("text"), depth), is_header=is_header)
        cell["align"] = _alignment(given, "align", "center" if is_header else "left")
        cell["valign"] = _alignment(given, "valign", "middle")
        for name in ("colspan", "rowspan"):
            if (span := given.integer(name)) < 0:
                raise LateRefusal(f"invalid table cell {name} specified")
            if span > 1:
                cell[name] = span
        return cell


def _alignment(given: Fields, name: str, default: str) -> str:
    if given.text(name) not in ("", *ALIGNMENTS[name]):
        raise BadRequest(f"Invalid {'horizontal' if name == 'align' else 'vertical'} alignment specified")
    return given.text(name) or default


def _map_view(given: Fields) -> JsonObject:
    zoom, width, height = (given.integer(name) for name in ("zoom", "width", "height"))
    if not (
        0 <= zoom < 25 and width + height <= 10_000 and 0 <= max(width, height) <= 20 * min(width, height)
    ):
        raise LateRefusal("invalid map properties specified")
    return {"zoom": zoom, "width": width, "height": height}


def _label(style: str, value: int) -> str:
    if style not in ("", "1", "a", "A", "i", "I"):
        raise LateRefusal("invalid list item type specified")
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
