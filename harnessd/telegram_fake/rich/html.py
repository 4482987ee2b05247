"""Rich HTML, turned into the blocks that a bot could have sent instead."""

import os
from itertools import groupby
from typing import Any
from urllib.parse import parse_qsl

from harnessd.telegram_fake.markup import leading_integer, linked_user_id
from harnessd.telegram_fake.rich.blocks import ALIGNMENTS
from harnessd.telegram_fake.rich.showing import joined
from harnessd.telegram_fake.rich.tree import Node, parse_tree
from harnessd.telegram_fake.state.objects import JsonObject, present

_STYLES = {
    **dict.fromkeys(("b", "strong"), "bold"),
    **dict.fromkeys(("i", "em"), "italic"),
    **dict.fromkeys(("u", "ins"), "underline"),
    **dict.fromkeys(("s", "strike", "del"), "strikethrough"),
    "code": "code",
    "mark": "marked",
    "sub": "subscript",
    "sup": "superscript",
    "tg-spoiler": "spoiler",
}
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_TEXT_BLOCKS = {"footer": "footer", "tg-thinking": "thinking", "aside": "pullquote"}
_MEDIA = {"img": "photo", "video": "video", "audio": "audio", "tg-document": "document"}
_MEDIA_BY_EXTENSION = {".mp4": "video", ".gif": "animation", ".mp3": "audio", ".ogg": "voice_note"}
_BLOCKS = {
    *(*_HEADINGS, *_TEXT_BLOCKS, *_MEDIA),
    *("p", "pre", "hr", "ul", "ol", "blockquote", "table", "details", "figure"),
    *("tg-map", "tg-collage", "tg-slideshow", "tg-math-block", "tg-button-row"),
}
_KNOWN = {
    *(*_BLOCKS, *_STYLES),
    *("a", "br", "li", "input", "cite", "summary", "caption", "figcaption", "tr", "td", "th"),
    *("tg-reference", "tg-emoji", "tg-time", "tg-math", "tg-button"),
}
_INLINE_IMAGES = ("tg://emoji?", "tg://time?")


def to_blocks(html: str) -> list[JsonObject]:
    return _blocks(parse_tree(html, _KNOWN))


def _is_block(child: Node | str) -> bool:
    if isinstance(child, str) or child.attributes.get("src", "").startswith(_INLINE_IMAGES):
        return False
    return child.tag in _BLOCKS


def _blocks(parent: Node) -> list[JsonObject]:
    """Each run of text between blocks is a paragraph."""
    blocks: list[JsonObject] = []
    for is_block, run in groupby(parent.children, _is_block):
        if is_block:
            for node in (child for child in run if isinstance(child, Node)):
                caption = _caption(node) if node.tag == "figure" else {}
                inner = _blocks(node) if node.tag in ("p", "figure") else [_block(node)]
                blocks += (block | caption for block in inner)
        elif text := _trimmed(Node("", {}, list(run))):
            is_anchor = len(text) == 1 and isinstance(text[0], dict) and text[0]["type"] == "anchor"
            blocks.append(text[0] if is_anchor else {"type": "paragraph", "text": text})
    return blocks


def _block(node: Node) -> JsonObject:
    tag, given = node.tag, node.attributes
    if tag in _HEADINGS:
        return {"type": "heading", "text": _trimmed(node), "size": int(tag[1])}
    if tag in _TEXT_BLOCKS:
        return {"type": _TEXT_BLOCKS[tag]} | _credited(node)
    if tag in _MEDIA:
        return _media(node)
    match tag:
        case "pre":
            language = "".join(code.attributes.get("class", "") for code in node.all("code")).removeprefix(
                "language-"
            )
            if language == "math":
                return {"type": "mathematical_expression", "expression": node.text().strip()}
            return {"type": "pre", "text": node.text().removesuffix("\n"), "language": language}
        case "tg-math-block":
            return {"type": "mathematical_expression", "expression": node.text().strip()}
        case "ul" | "ol":
            return {"type": "list", "items": _items(node)}
        case "blockquote" if "expandable" in given:
            return {"type": "expandable_blockquote"} | _credited(node)
        case "blockquote":
            return {"type": "blockquote", "credit": _trimmed(node.take("cite")), "blocks": _blocks(node)}
        case "details":
            summary = _trimmed(node.take("summary"))
            return {
                "type": "details",
                "summary": summary,
                "blocks": _blocks(node),
                "is_open": "open" in given,
            }
        case "table":
            cells = [[_cell(cell) for cell in row.all("td", "th")] for row in node.all("tr")]
            flags = {f"is_{name}": name in given for name in ("bordered", "striped", "compact")}
            return {"type": "table", "cells": cells, "caption": _trimmed(node.take("caption"))} | flags
        case "tg-map":
            location = {
                "latitude": _decimal(given.get("lat", "")),
                "longitude": _decimal(given.get("long", "")),
            }
            return {"type": "map", "location": location, "zoom": leading_integer(given.get("zoom", ""))}
        case "tg-collage" | "tg-slideshow":
            return {"type": tag[3:]} | _caption(node) | {"blocks": _blocks(node)}
        case "tg-button-row":
            buttons = [_button(button) for button in node.all("tg-button")]
            return {"type": "buttons", "buttons": buttons, "align": _alignment(node, "align")}
    return {"type": "divider"}


def _caption(node: Node) -> JsonObject:
    found = node.take("figcaption")
    return {"caption": _credited(found)} if found else {}


def _credited(node: Node) -> JsonObject:
    return {"credit": _trimmed(node.take("cite")), "text": _trimmed(node)}


def _media(node: Node) -> JsonObject:
    url = node.attributes.get("src", "")
    kind = _MEDIA_BY_EXTENSION.get(os.path.splitext(url.partition("?")[0])[1].lower(), _MEDIA[node.tag])
    media = {"type": kind, "media": url, "has_spoiler": "tg-spoiler" in node.attributes}
    title = node.attributes.get("title")
    return {"type": kind, kind: media} | present(caption=title and {"text": title})


def _items(node: Node) -> list[JsonObject]:
    entries, given = node.all("li"), node.attributes
    step = -1 if "reversed" in given else 1
    value = leading_integer(given.get("start", str(len(entries) if step < 0 else 1)))
    items = []
    for entry in entries:
        box = entry.take("input")
        item = {"blocks": _blocks(entry)} | present(
            has_checkbox=bool(box), is_checked=box and "checked" in box.attributes
        )
        if node.tag == "ol":
            value = leading_integer(entry.attributes.get("value", str(value)))
            item |= {"value": value, "type": entry.attributes.get("type") or given.get("type") or "1"}
            value += step
        items.append(item)
    return items


def _cell(node: Node) -> JsonObject:
    spans = {name: leading_integer(node.attributes.get(name, "")) for name in ("colspan", "rowspan")}
    alignments = {"align": _alignment(node, "align") or "left", "valign": _alignment(node, "valign")}
    return {"text": _trimmed(node), "is_header": node.tag == "th"} | alignments | spans


def _alignment(node: Node, name: str) -> str:
    """As in a browser, an unknown value is ignored. Markdown's tables give theirs as a style."""
    styled = node.attributes.get("style", "").partition(f"text-{name}:")[2].strip("; ")
    value = node.attributes.get(name, styled).lower()
    return value if value in ALIGNMENTS[name] else ""


def _button(node: Node) -> JsonObject:
    given = node.attributes
    kind, url, query = given.get("type", ""), given.get("url", ""), given.get("query", "")
    actions: JsonObject = {
        "url": url,
        "callback_data": given.get("data", ""),
        "web_app": {"url": url},
        "login_url": {"url": url},
        "copy_text": {"text": given.get("text", "")},
        "switch_inline_query": query,
        "switch_inline_query_current_chat": query,
        "switch_inline_query_chosen_chat": {"query": query},
        "disabled": {},
    }
    return {"text": _trimmed(node), "style": given.get("style", "")} | (
        {kind: actions[kind]} if kind in actions else {}
    )


def _trimmed(node: Node | None) -> list[Any]:
    pieces = _pieces(node) if node else []
    if pieces and isinstance(pieces[0], str):
        pieces[0] = pieces[0].lstrip(" \n")
    if pieces and isinstance(pieces[-1], str):
        pieces[-1] = pieces[-1].rstrip(" \n")
    return [piece for piece in pieces if piece]


def _pieces(node: Node) -> list[Any]:
    nested = ([child] if isinstance(child, str) else _inline(child) for child in node.children)
    pieces = joined(piece for each in nested for piece in each)
    return [piece.replace("\n ", "\n") if isinstance(piece, str) else piece for piece in pieces]


def _inline(node: Node) -> list[Any]:
    if node.tag == "tg-button":
        return [{"type": "button", "button": _button(node)}]
    given, text = node.attributes, _pieces(node)
    if node.tag in _STYLES:
        return [{"type": _STYLES[node.tag], "text": text}]
    match node.tag:
        case "br":
            return ["\n"]
        case "a" if "href" in given:
            return [_link(given["href"]) | {"text": text}]
        case "a" if "name" in given:
            return [{"type": "anchor", "name": given["name"]}, *text]
        case "tg-reference":
            return [{"type": "reference", "text": text, "name": given.get("name", "")}]
        case "tg-math":
            return [{"type": "mathematical_expression", "expression": node.text()}]
        case "tg-emoji":
            return [
                {
                    "type": "custom_emoji",
                    "custom_emoji_id": given.get("emoji-id", ""),
                    "alternative_text": node.text(),
                }
            ]
        case "tg-time":
            time = {
                "unix_time": leading_integer(given.get("unix", "")),
                "date_time_format": given.get("format", ""),
            }
            return [{"type": "date_time", "text": text} | time]
        case "img" if not _is_block(node):
            host, _, query = given["src"].removeprefix("tg://").partition("?")
            attributes = {name.replace("id", "emoji-id"): value for name, value in parse_qsl(query)}
            return _inline(Node(f"tg-{host}", attributes, [given.get("alt", "")]))
    return text


def _link(url: str) -> JsonObject:
    scheme, _, rest = url.partition(":")
    if url.startswith("#"):
        return {"type": "anchor_link", "anchor_name": url[1:]}
    if scheme == "mailto":
        return {"type": "email_address", "email_address": rest}
    if scheme == "tel":
        return {"type": "phone_number", "phone_number": rest}
    if user_id := linked_user_id(url):
        return {"type": "text_mention", "user": {"id": user_id}}
    return {"type": "url", "url": url}


def _decimal(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")
