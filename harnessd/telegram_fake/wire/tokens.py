"""Bot tokens. Only a bot's id is ever kept or shown."""

import hashlib
import hmac
import re
from functools import lru_cache

import msgspec

from harnessd.telegram_fake.errors import ApiError

MAX_TOKEN_BYTES = 80
BOT_IDS = range(1, 1 << 54)
HIDDEN = "<hidden>"
_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# A shorter secret could be an ordinary word, so it is hidden only after its bot's id.
_DISTINCTIVE_SECRET = re.compile(r"(?![0-9]+$)(?![a-z_]+$)[\w-]{12,}", re.ASCII)


class Token(msgspec.Struct, frozen=True):
    bot_id: int
    digest: str
    app_key: bytes  # signs Mini App data
    secret: bytes  # as it would appear inside JSON
    mask: bytes

    def __repr__(self) -> str:
        return f"Token({self.bot_id})"


@lru_cache(maxsize=4096)
def read_token(text: str) -> Token:
    invalid = ApiError(401, "Unauthorized: invalid token specified")
    number, colon, secret = text.partition(":")
    if not colon or text.startswith("0") or len(text.encode()) > MAX_TOKEN_BYTES:
        raise invalid
    if not _NUMBER.fullmatch(number):
        raise ApiError(421, "Misdirected Request: unallowed token specified")
    if int(number) not in BOT_IDS:
        raise invalid
    digest = hashlib.sha256(text.encode()).hexdigest()
    app_key = hmac.digest(b"WebAppData", text.encode(), "sha256")
    if _DISTINCTIVE_SECRET.fullmatch(secret):
        return Token(int(number), digest, app_key, secret.encode(), HIDDEN.encode())
    mask = f"{number}:{HIDDEN}" if secret else text
    return Token(int(number), digest, app_key, msgspec.json.encode(text)[1:-1], mask.encode())
