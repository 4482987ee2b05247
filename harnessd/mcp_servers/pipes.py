"""The SDK's two streams on a process's pipes. Its own stdio transport can only start a process itself."""

import asyncio
import fcntl
import io
import os
from contextlib import suppress
from functools import partial
from typing import Self

import anyio
import mcp_types as types
import msgspec
from mcp.shared.message import SessionMessage

from harnessd.config import clean
from harnessd.mcp_servers.results import MAX_MESSAGE_BYTES
from harnessd.text import one_line

_PIPE_BYTES = 1 << 18  # so that a long message takes fewer wake-ups
_KEPT_BYTES = 8192
_FLOOD_PAUSE_SECONDS = 0.005


class _Reply(msgspec.Struct):
    id: int | str
    method: None = None


class Pipes:
    """Both the read stream and the write stream. `theirs` is the process's output, error output and input."""

    def __init__(self) -> None:
        self.has_ended = False
        self.problem = ""
        self._reader = asyncio.StreamReader(limit=MAX_MESSAGE_BYTES)
        self._last_words = b""
        self._transports: list[asyncio.BaseTransport] = []
        self.theirs: list[int] = []

    async def open(self) -> None:
        loop, errors = asyncio.get_running_loop(), asyncio.StreamReader()
        for reader in (self._reader, errors):
            protocol = partial(asyncio.StreamReaderProtocol, reader)
            self._transports.append((await loop.connect_read_pipe(protocol, self._pipe("rb")))[0])
        self._writer, _ = await loop.connect_write_pipe(asyncio.Protocol, self._pipe("wb"))
        self._transports.append(self._writer)
        self.errors_read = asyncio.create_task(self._read_errors(errors))

    def close_theirs(self) -> None:
        while self.theirs:
            os.close(self.theirs.pop())

    def close(self) -> None:
        self.close_theirs()
        for transport in self._transports:
            transport.close()

    @property
    def last_words(self) -> str:
        """The end of what the process has written that is no message."""
        return one_line(" ".join(clean(self._last_words.decode(errors="replace")).split())[-600:])

    async def send(self, item: SessionMessage) -> None:
        if self.has_ended or self._writer.is_closing():
            raise anyio.BrokenResourceError
        self._writer.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def receive(self) -> SessionMessage:
        while line := await self._read_line():
            try:
                text = line.decode(errors="replace")
                return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))
            except ValueError:
                if failure := _failure_for(line):
                    return failure
            self._keep(line)  # many servers print a banner
            await asyncio.sleep(_FLOOD_PAUSE_SECONDS)
        self.has_ended = True
        raise anyio.EndOfStream

    async def aclose(self) -> None:
        """The end of its input asks a server to exit."""
        self._writer.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    def _pipe(self, mode: str) -> io.FileIO:
        """Gives our end."""
        ours, theirs = os.pipe()[:: 1 if mode == "rb" else -1]
        self.theirs.append(theirs)
        with suppress(PermissionError):  # the user's quota of large pipes is used up
            fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        return io.FileIO(ours, mode)

    async def _read_line(self) -> bytes:
        try:
            return await self._reader.readline()
        except ValueError:
            self.problem = f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MB"
            return b""

    async def _read_errors(self, errors: asyncio.StreamReader) -> None:
        while piece := await errors.read(1 << 16):
            self._keep(piece)
            await asyncio.sleep(_FLOOD_PAUSE_SECONDS)

    def _keep(self, piece: bytes) -> None:
        self._last_words = (self._last_words + piece)[-_KEPT_BYTES:]


def _failure_for(line: bytes) -> SessionMessage | None:
    """If the line is a malformed reply, an error in its place, so that its call does not wait in vain."""
    try:
        reply = msgspec.json.decode(line, type=_Reply)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    error = types.ErrorData(code=types.PARSE_ERROR, message="its answer is malformed")
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=reply.id, error=error))
