"""Posts alerts to `[alerts] webhook`."""

import secrets
import socket
from contextlib import aclosing
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from harnessd.config import SecretRef
from harnessd.errors import ConfigError, RemoteError

_SECONDS = 15


class Alert(msgspec.Struct, frozen=True):
    text: str
    cause: str
    state: Literal["raised", "cleared"]
    host: str = msgspec.field(default_factory=socket.gethostname)
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))


def site_of(address: SecretRef) -> str:
    """All that may be shown of the address, whose path is often its credential."""
    try:
        url = urlsplit(address.resolve())
        if url.scheme in ("http", "https") and url.hostname:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    except ValueError:
        pass
    raise ConfigError(f"{address.where}: that is not a URL", "It must begin with https:// or http://")


async def post(address: SecretRef, alert: Alert) -> None:
    from harnessd.service import http

    async with (
        aclosing(http.Client(site_of(address))) as client,
        client.stream("POST", address.resolve(), _SECONDS, json=msgspec.to_builtins(alert)) as response,
    ):
        if not response.is_success:
            raise RemoteError(f"{client.site} answered {response.status_code}")
