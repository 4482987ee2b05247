"""parse_mode=Markdown, the legacy one: nothing nests, and nothing is escaped inside an entity."""

import re

from .entity import Entity, Formatted, utf8_length
from .parsing import assemble, byte_offset, link_entity, read_fence_head, syntax_error

_TOKEN = re.compile(r"\\[_*`\[]|```|[_*`\[]")
_TARGET = re.compile(r"\(([^)]*)\)?")
_KINDS = {"_": "italic", "*": "bold", "`": "code", "```": "pre"}


def parse_markdown(source: str) -> Formatted:
    pieces: list[str] = []
    entities: list[Entity] = []
    index = length = 0
    removed_bytes = 0  # markup dropped so far
    while token := _TOKEN.search(source, index):
        opener = token[0]
        pieces.append(source[index : token.start()])
        length += len(pieces[-1])
        if opener[0] == "\\":
            body, entity, index = opener[1], None, token.end()
        else:
            body, entity, index = _read_entity(source, token, length, removed_bytes)
        if entity:
            entities.append(entity)
        pieces.append(body)
        length += len(body)
        removed_bytes += utf8_length(source[token.start() : index]) - utf8_length(body)
    pieces.append(source[index:])
    return assemble(pieces, entities)


def _read_entity(
    source: str, token: re.Match[str], offset: int, removed_bytes: int
) -> tuple[str, Entity | None, int]:
    """The text of the entity that `token` opens, the entity, and the index after it."""
    opener = token[0]
    language, start = read_fence_head(source, token.end()) if opener == "```" else (None, token.end())
    end = source.find("]" if opener == "[" else opener, start)
    if end < 0:
        raise syntax_error(f"Can't find end of the entity starting at {byte_offset(source, token.start())}")
    body, after = source[start:end], end + len(opener)
    if not body:
        return body, None, after
    if opener != "[":
        return body, Entity(_KINDS[opener], offset, len(body), language=language), after
    if target := _TARGET.match(source, after):
        return body, link_entity(target[1], offset, len(body)), target.end()
    return body, link_entity(_overwritten(body, removed_bytes + 1), offset, len(body)), after


def _overwritten(body: str, shift: int) -> str:
    """The URL that Telegram reads for `[body]` without a target.

    It parses in place and reads the URL after moving the text `shift` bytes to the left, so
    `[example.com]` links to xample.comm.
    """
    data = body.encode()
    return (data[shift:] + data[-shift:]).decode(errors="surrogateescape")
