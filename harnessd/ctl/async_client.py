"""The control client for asyncio programs."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from harnessd.ctl.client import DAEMONS, Unreachable, decode_reply, encode_call, unreachable
from harnessd.places import SocketAddress

_MAX_REPLY_BYTES = 1 << 27


class AsyncClient:
    """Calls one interface. Each call has a connection of its own, so calls never wait for one another."""

    def __init__(self, interface: str, path: str | os.PathLike[str]) -> None:
        self.interface = interface
        self.daemon = DAEMONS[interface]
        self.path = path

    async def call(self, method: str, /, **parameters: Any) -> dict[str, Any]:
        async with aclosing(self._exchange(method, parameters, more=False)) as replies:
            return await anext(replies)

    def stream(self, method: str, /, **parameters: Any) -> AsyncGenerator[dict[str, Any], None]:
        """The replies to a call with `more`."""
        return self._exchange(method, parameters, more=True)

    async def _exchange(
        self, method: str, parameters: dict[str, Any], more: bool
    ) -> AsyncGenerator[dict[str, Any], None]:
        try:
            with SocketAddress(self.path) as address:
                reader, writer = await asyncio.open_unix_connection(address, limit=_MAX_REPLY_BYTES)
        except OSError as error:
            raise unreachable(self.interface, self.path, error) from None
        try:
            writer.write(encode_call(self.interface, method, parameters, more))
            continues = True
            while continues:
                reply, continues = decode_reply((await reader.readuntil(b"\0"))[:-1])
                yield reply
        except (asyncio.IncompleteReadError, ConnectionError):
            raise Unreachable("the daemon closed the connection", "It may be restarting: try again") from None
        finally:
            writer.close()
