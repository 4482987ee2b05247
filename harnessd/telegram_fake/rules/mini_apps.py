"""The `initData` with which Telegram opens a Mini App."""

import base64
import hashlib
import hmac
from urllib.parse import quote, urlencode

# Only Telegram can sign with Telegram's key. This one is no secret: the manual gives its public half.
_SIGNING_SEED = hashlib.sha256(b"harnessd fake Telegram").digest()


def init_data(fields: dict[str, str], bot_id: int, app_key: bytes) -> str:
    """`hash` is for the bot's own backend, and `signature` for a third party that lacks the token."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey  # slow to load

    signature = Ed25519PrivateKey.from_private_bytes(_SIGNING_SEED).sign(
        b"%d:WebAppData\n%b" % (bot_id, _lines(fields))
    )
    fields = fields | {"signature": base64.urlsafe_b64encode(signature).decode().rstrip("=")}
    return urlencode(fields | {"hash": hmac.digest(app_key, _lines(fields), "sha256").hex()}, quote_via=quote)


def _lines(fields: dict[str, str]) -> bytes:
    return "\n".join(f"{name}={value}" for name, value in sorted(fields.items())).encode()
