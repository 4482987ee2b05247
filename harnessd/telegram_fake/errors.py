"""How the fake says no: to a bot in Telegram's words, to a test in its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from harnessd.errors import HarnessError

_CANNOT = "can't parse"  # lowered only at the start of a description


class ApiError(Exception):
    """A refused Bot API call."""

    def __init__(self, status: int, description: str, **parameters: int) -> None:
        super().__init__(description)
        self.status = status
        self.description = description
        self.parameters = parameters


class BadRequest(ApiError):
    def __init__(self, reason: str, **parameters: int) -> None:
        is_code = reason[1:2].isupper() or reason[1:2] == "_"
        worded = reason if is_code else reason[:1].lower() + reason[1:]
        super().__init__(400, f"Bad Request: {worded}", **parameters)
        self.reason = reason


class LateRefusal(BadRequest):
    """Telegram decides it after all arguments are parsed, so it does not name the object at fault."""


class Forbidden(ApiError):
    def __init__(self, reason: str) -> None:
        super().__init__(403, f"Forbidden: {reason}")


class TooManyRequests(ApiError):
    def __init__(self, seconds: int) -> None:
        super().__init__(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


class TooLarge(ApiError):
    def __init__(self, detail: str = "") -> None:
        super().__init__(413, f"Request Entity Too Large{detail and ': '}{detail}")


class Impossible(HarnessError):
    """Something asked of the user's side that no Telegram user could do."""


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Name the nested object in which a bad field was found."""
    try:
        yield
    except LateRefusal:
        raise
    except BadRequest as error:
        raise BadRequest(
            f"Can't parse {what}: {error.reason.replace(_CANNOT, _CANNOT.capitalize(), 1)}"
        ) from None


@contextmanager
def after_parsing() -> Iterator[None]:
    try:
        yield
    except BadRequest as error:
        raise LateRefusal(error.reason) from None
