"""Connections for httpcore, on asyncio's streams. Its own hand over one TLS record at a time, which is slow."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpcore2

_PIECE_BYTES = 256 * 1024


class Network(httpcore2.AsyncNetworkBackend):
    """Connects to these addresses alone, whatever name it is given. The one that last answered is tried first."""

    def __init__(self, addresses: list[str]) -> None:
        self._addresses = addresses

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> "_Stream":
        for address in list(self._addresses):
            try:
                async with _failing_as(httpcore2.ConnectError, timeout):
                    stream = _Stream(*await asyncio.open_connection(address, port, limit=_PIECE_BYTES))
            except httpcore2.ConnectError as error:
                failure = error
            else:
                self._addresses.sort(key=address.__ne__)
                return stream
        raise failure


class _Stream(httpcore2.AsyncNetworkStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        """httpcore's parsers take a piece of any size, and a large one costs no more turns of the loop."""
        async with _failing_as(httpcore2.ReadError, timeout):
            return await self._reader.read(_PIECE_BYTES)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if self._writer.is_closing():
            raise httpcore2.WriteError("the server hung up")
        if buffer:
            async with _failing_as(httpcore2.WriteError, timeout):
                self._writer.write(buffer)
                await self._writer.drain()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> "_Stream":
        try:
            async with _failing_as(httpcore2.ConnectError, timeout):
                await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        except BaseException:
            await self.aclose()
            raise
        return self

    async def aclose(self) -> None:
        self._writer.transport.abort()

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":  # asked of an idle connection, to learn whether the server has closed it
            return self._reader.at_eof() or self._writer.is_closing()
        return self._writer.get_extra_info(info)


@asynccontextmanager
async def _failing_as(kind: type[Exception], seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise kind("no answer in time") from None
    except OSError as error:
        raise kind(str(error) or type(error).__name__) from None
