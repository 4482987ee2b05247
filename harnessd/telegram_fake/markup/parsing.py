"""What the three markup parsers share. They count in code points until `assemble`."""

import re

from .entity import Entity, Formatted, MarkupError, count_in_utf16, position, utf8_length
from .links import InvalidLink, check_link, is_normal_link, linked_user_id

# A link without a target uses its own text. Nesting such links would cost quadratic time and
# memory, so those inside this many other entities are left as plain text.
MAX_SELF_LINK_DEPTH = 32

# What follows ```: a language, only if white space ends it, and one line break that is not kept.
_FENCE_HEAD = re.compile(r"(?:([^ \t\r\n\0\v`]++)(?=[^`]))?(?:\r\n?|\n\r?)?")


def syntax_error(reason: str) -> MarkupError:
    return MarkupError(f"can't parse entities: {reason}")


def byte_offset(source: str, index: int) -> str:
    return f"byte offset {utf8_length(source[:index])}"


def read_fence_head(source: str, index: int) -> tuple[str | None, int]:
    """The language of the code block opened just before `index`, and where its code starts."""
    head = _FENCE_HEAD.match(source, index)
    assert head
    return head[1], head.end()


def link_entity(url: str, offset: int, length: int) -> Entity | None:
    """A link or a mention. In markup an invalid URL is no error: the text just stays plain."""
    if is_normal_link(url):
        return Entity("text_link", offset, length, url)
    if user_id := linked_user_id(url):
        return Entity("text_mention", offset, length, user={"id": user_id})
    try:
        return Entity("text_link", offset, length, check_link(url))
    except InvalidLink:
        return None


def assemble(pieces: list[str], entities: list[Entity], is_sorted: bool = False) -> Formatted:
    text = "".join(pieces)
    if not is_sorted and len(entities) > 1:
        entities.sort(key=position)
    if not text.isascii():
        count_in_utf16(text, entities)
    return Formatted(text, entities)
