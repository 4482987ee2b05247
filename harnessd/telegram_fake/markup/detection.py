"""The entities that Telegram finds in plain text."""

import re
from collections.abc import Iterator

from .characters import is_hashtag_character, is_letter, is_word_character
from .entity import Entity, count_in_utf16
from .url_detection import Span, find_app_links, find_urls

_MAX_HASHTAG_LENGTH = 256
_SHORT_USERNAMES = frozenset({"@gif", "@nft", "@pic", "@ufc", "@vid"})

_MENTION = re.compile(r"@[a-zA-Z0-9_]{3,32}+")
_COMMAND = re.compile(r"/[a-zA-Z0-9_]{1,64}+(?:@[a-zA-Z0-9_]{3,32}+|(?!@))")
_CASHTAG = re.compile(r"\$(?:1INCH|[A-Z]{1,8}+)(?:@[a-zA-Z0-9_]{3,32}+(?![a-zA-Z0-9_]))?+")
_USERNAME = re.compile(r"@[a-zA-Z0-9_]{3,32}")
_PHONE_NUMBER = re.compile(r"(?<![\w+])\+[1-9](?:(?:[ -]|\)[ -]?| ?\()?[0-9]){7,14}(?![\w@])")
_HASHTAG_START = re.compile(r"#[a-zA-Z0-9_]*")


def detect_entities(text: str) -> list[Entity]:
    spans: list[Span] = []
    # Each search needs a sign that is much cheaper to look for.
    if "@" in text:
        spans += _find_mentions(text)
    if "/" in text:
        spans += _find_commands(text)
    if "#" in text:
        spans += _find_hashtags(text)
    if "$" in text:
        spans += _find_cashtags(text)
    if "://" in text:
        spans += find_app_links(text)
    if "." in text:
        spans += find_urls(text)
    if not spans:
        return []
    spans.sort(key=lambda span: (span[0], -span[1]))
    entities, taken = [], 0
    for start, end, kind in spans:
        if start >= taken:
            entities.append(Entity(kind, start, end - start))
            taken = end
    count_in_utf16(text, entities)
    return entities


def _neighbours(text: str, match: re.Match[str]) -> tuple[str, str]:
    start, end = match.span()
    return text[start - 1] if start else "", text[end : end + 1]


def _find_mentions(text: str) -> Iterator[Span]:
    for match in _MENTION.finditer(text):
        is_long_enough = len(match[0]) > 4 or match[0].lower() in _SHORT_USERNAMES
        if is_long_enough and not any(map(is_word_character, _neighbours(text, match))):
            yield match.start(), match.end(), "mention"


def _find_commands(text: str) -> Iterator[Span]:
    for match in _COMMAND.finditer(text):
        if not any(side in ("/", "<", ">") or is_word_character(side) for side in _neighbours(text, match)):
            yield match.start(), match.end(), "bot_command"


def _find_cashtags(text: str) -> Iterator[Span]:
    for match in _CASHTAG.finditer(text):
        if not any(side == "$" or is_hashtag_character(side) for side in _neighbours(text, match)):
            yield match.start(), match.end(), "cashtag"


def _find_hashtags(text: str) -> Iterator[Span]:
    for match in _HASHTAG_START.finditer(text):
        start, after = match.span()
        if start and is_hashtag_character(text[start - 1]):
            continue
        while is_hashtag_character(text[after : after + 1]):
            after += 1
        end = min(after, start + 1 + _MAX_HASHTAG_LENGTH)
        has_letter = any(map(is_letter, text[start + 1 : end]))
        if end == after and (username := _USERNAME.match(text, after)):
            end = after = username.end()
        if has_letter and not text.startswith("#", after):
            yield start, end, "hashtag"


def detect_on_server(text: str) -> list[Entity]:
    """Telegram's servers also mark phone numbers, which its apps do not. These are in international form."""
    found = detect_entities(text)
    if "+" not in text:
        return found
    phones = [Entity("phone_number", match.start(), len(match[0])) for match in _PHONE_NUMBER.finditer(text)]
    count_in_utf16(text, phones)
    entities: list[Entity] = []
    for entity in sorted(found + phones, key=lambda entity: entity.offset):
        if not entities or entity.offset >= entities[-1].offset + entities[-1].length:
            entities.append(entity)
    return entities
