"""The `entities` argument: first its shape, then, once the chat is known, its values."""

from typing import Any

from .cleaning import clean_string
from .entity import QUOTES, STYLES, Entity, MarkupError
from .links import MAX_USER_ID, InvalidLink, check_link, is_normal_link, linked_user_id
from .scalars import date_format, exact_integer, is_unicode

_MAX_POSITION = 1_000_000
_WITHOUT_ARGUMENTS = STYLES | QUOTES | {"code"}
# Accepted and ignored: Telegram finds these by itself.
_DETECTED = frozenset(
    {"mention", "hashtag", "cashtag", "bot_command", "url", "email", "phone_number", "bank_card_number"}
)

_Fields = dict[str, Any]


def read_entities(items: list[object]) -> list[Entity]:
    return [entity for item in items if (entity := _read_entity(item))]


def _malformed(reason: str) -> MarkupError:
    return MarkupError(f"can't parse MessageEntity: {reason}")


def _read_entity(fields: object) -> Entity | None:
    if not isinstance(fields, dict):
        raise _malformed("expected an Object")
    offset, length = _integer(fields, "offset", 32), _integer(fields, "length", 32)
    entity = Entity(_string(fields, "type"), offset, length)
    if entity.type in _DETECTED:
        return None
    if entity.type not in _WITHOUT_ARGUMENTS:
        _read_arguments(entity, fields)
    return entity


def _read_arguments(entity: Entity, fields: _Fields) -> None:
    match entity.type:
        case "pre":
            entity.language = _string(fields, "language", required=False) or None
        case "text_link":
            entity.url = _string(fields, "url")
        case "text_mention":
            if not isinstance(user := _field(fields, "user"), dict):
                raise _malformed('Field "user" must be of type Object')
            entity.user = {"id": _integer(user, "id", 64)}
        case "custom_emoji":
            entity.custom_emoji_id = str(_integer(fields, "custom_emoji_id", 64))
        case "date_time":
            entity.unix_time = _integer(fields, "unix_time", 32)
            letters = _string(fields, "date_time_format", required=False)
            entity.date_time_format = date_format(letters, last_wins=True)
            if entity.date_time_format is None:
                raise _malformed("Invalid date-time format specified")
        case _:
            raise _malformed("Unsupported type specified" if entity.type else "Type is not specified")


def _field(fields: _Fields, name: str) -> object:
    if name not in fields:
        raise _malformed(f'Can\'t find field "{name}"')
    return fields[name]


def _scalar(fields: _Fields, name: str, expected: str) -> str:
    """Strings and numbers stand for each other."""
    value = _field(fields, name)
    if type(value) not in (str, int, float):
        raise _malformed(f'Field "{name}" must be {expected}')
    return str(value)


def _string(fields: _Fields, name: str, *, required: bool = True) -> str:
    return _scalar(fields, name, "of type String") if required or name in fields else ""


def _integer(fields: _Fields, name: str, bits: int) -> int:
    value = exact_integer(_scalar(fields, name, "a Number"), bits)
    if value is None:
        raise _malformed(f'Field "{name}" must be a valid Number')
    return value


def check_arguments(entities: list[Entity]) -> None:
    """Refuse bad URLs, users, emoji and dates, and normalise the rest in place."""
    for entity in entities:
        if entity.type in _WITHOUT_ARGUMENTS or (entity.url and is_normal_link(entity.url)):
            continue
        if entity.url is not None:
            _check_url(entity, _cleaned(entity.url, "messageEntityTextUrl.url"))
        elif entity.language is not None:
            entity.language = _cleaned(entity.language, "messageEntityPreCode.language")
        elif entity.user is not None and not 0 < entity.user["id"] <= MAX_USER_ID:
            raise MarkupError("user not found")
        elif entity.custom_emoji_id == "0":
            raise MarkupError("invalid custom emoji identifier specified")
        elif entity.unix_time is not None and entity.unix_time <= 0:
            raise MarkupError("invalid date specified")


def _cleaned(text: str, name: str) -> str:
    if not is_unicode(text):
        raise MarkupError(f"{name} must be encoded in UTF-8")
    return clean_string(text)


def _check_url(entity: Entity, url: str) -> None:
    if user_id := linked_user_id(url):
        entity.type, entity.url, entity.user = "text_mention", None, {"id": user_id}
        return
    try:
        entity.url = check_link(url)
    except InvalidLink as error:
        raise MarkupError(f"entity {error}") from None


def check_positions(entities: list[Entity]) -> None:
    for entity in entities:
        if not 0 <= entity.offset <= _MAX_POSITION:
            raise MarkupError(f"receive an entity with incorrect offset {entity.offset}")
        if not 0 <= entity.length <= _MAX_POSITION:
            raise MarkupError(f"receive an entity with incorrect length {entity.length}")
