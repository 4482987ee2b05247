"""Serves Varlink on a control socket.

Interfaces, type checks and introspection are asyncvarlink's. The transport is plain asyncio streams,
which add what its own lacks: a size limit, the caller's uid, and ending a call whose caller has gone.
"""

import asyncio
import select
import socket
import struct
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from contextvars import ContextVar
from typing import Any

import msgspec
from asyncvarlink import (
    GenericVarlinkErrorReply,
    TypedVarlinkErrorReply,
    VarlinkErrorReply,
    VarlinkInterface,
    VarlinkInterfaceRegistry,
    VarlinkMethodCall,
)
from asyncvarlink.conversion import ConversionError
from asyncvarlink.serviceinterface import InvalidParameter, VarlinkServiceInterface

from harnessd import __version__
from harnessd.config import redact
from harnessd.errors import HarnessError
from harnessd.service import log
from harnessd.service.lifecycle import STOP_SECONDS

# Room for Telegram's largest upload in base64.
MAX_CALL_BYTES = 72 * 1024 * 1024
# Accepting, setting up the stream, reading and answering take a pass of the loop or two each.
_PASSES_TO_ANSWER = 8
caller_uid: ContextVar[int] = ContextVar("caller_uid")


class Failed(TypedVarlinkErrorReply, interface="io.harnessd"):
    """What a HarnessError raised by a method becomes."""

    class Parameters:
        message: str


class ControlServer:
    """Methods are sync or async functions, or async generators for calls with `more`."""

    def __init__(self, *interfaces: VarlinkInterface, on_call: Callable[[], None] = lambda: None) -> None:
        self._registry = VarlinkInterfaceRegistry()
        about = VarlinkServiceInterface(
            "harnessd", "harnessd", __version__, "man:harnessd(8)", self._registry
        )
        for interface in (*interfaces, about):
            self._registry.register_interface(interface)
        self._on_call = on_call
        self._servers: list[asyncio.Server] = []
        self._connections: dict[int, asyncio.Task[Any]] = {}
        self._unanswered: set[int] = set()
        self._streaming = 0
        self._closing = False
        # epoll reports only a full close, so a client that just shuts down its writing side is still answered.
        self._hangups = select.epoll()

    @property
    def busy(self) -> bool:
        return bool(self._unanswered or self._streaming)

    async def start(self, listeners: list[socket.socket]) -> None:
        asyncio.get_running_loop().add_reader(self._hangups.fileno(), self._drop_abandoned)
        for listener in listeners:
            # Not start_unix_server, which may unlink the file on closing even if it is systemd's.
            server = await asyncio.start_server(
                self._serve, sock=listener, limit=MAX_CALL_BYTES, backlog=socket.SOMAXCONN
            )
            self._servers.append(server)

    async def answer_waiting(self) -> None:
        """Run the loop long enough to answer callers that are already queued, as after socket activation."""
        for _ in range(_PASSES_TO_ANSWER):
            await asyncio.sleep(0)

    async def close(self, grace_seconds: float = STOP_SECONDS) -> None:
        """Stop accepting, let plain calls finish, and end streams and idle connections."""
        self._closing = True
        for server in self._servers:
            server.close()
        # A connection accepted in this very pass of the loop has no task yet.
        for _ in range(3):
            await asyncio.sleep(0)
        if unanswered := [self._connections[descriptor] for descriptor in self._unanswered]:
            await asyncio.wait(unanswered, timeout=grace_seconds)
        for task in self._connections.values():
            task.cancel()
        await asyncio.gather(*self._connections.values(), return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("socket")
        descriptor = peer.fileno()
        _, uid, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        caller_uid.set(uid)
        task = self._connections[descriptor] = asyncio.current_task()  # type: ignore[assignment]
        self._unanswered.add(descriptor)
        try:
            while True:
                data = await reader.readuntil(b"\0")
                self._unanswered.add(descriptor)
                await self._answer(data[:-1], writer, descriptor)
                self._unanswered.discard(descriptor)
                if self._closing:
                    break
        except asyncio.LimitOverrunError:
            writer.write(_encode(Failed(message=f"the call is over {MAX_CALL_BYTES} bytes").tojson()))
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            if self._connections.get(descriptor) is task:
                del self._connections[descriptor]
                self._unanswered.discard(descriptor)
            writer.close()

    async def _answer(self, data: bytes, writer: asyncio.StreamWriter, descriptor: int) -> None:
        self._on_call()
        try:
            call = VarlinkMethodCall.fromjson(msgspec.json.decode(data))
        except (msgspec.DecodeError, TypeError, ValueError, RecursionError) as error:
            writer.write(_encode(Failed(message=f"not a Varlink call: {error}").tojson()))
            return
        if call.more:
            self._unanswered.discard(descriptor)
        if not call.oneway and not writer.is_closing():
            self._hangups.register(descriptor, select.EPOLLHUP | select.EPOLLONESHOT)
        self._streaming += call.more
        try:
            async with aclosing(self.replies(call)) as replies:
                async for reply in replies:
                    if call.oneway:
                        continue
                    if writer.is_closing():
                        raise ConnectionResetError
                    writer.write(_encode(reply))
                    await writer.drain()
        finally:
            self._streaming -= call.more
            if not writer.is_closing():
                with suppress(OSError):
                    self._hangups.unregister(descriptor)

    async def replies(self, call: VarlinkMethodCall) -> AsyncGenerator[dict[str, Any], None]:
        try:
            method, signature = self._registry.lookup_method(call)
            try:
                result = method(**signature.parameter_type.fromjson(call.parameters))
            except ConversionError as error:
                raise InvalidParameter(parameter=str(next(iter(error.location), ""))) from None
            if signature.more:
                async with aclosing(result):
                    async for item in result:
                        yield {"parameters": item.parameters, "continues": item.continues}
            else:
                yield {"parameters": (await result if signature.asynchronous else result).parameters}
        except VarlinkErrorReply as error:
            yield error.tojson()
        except HarnessError as error:
            yield Failed(message=redact(str(error))).tojson()
        except Exception:
            log.exception("a control call failed", method=call.method)
            message = "internal error; the daemon's log has the cause"
            yield GenericVarlinkErrorReply("io.harnessd.InternalError", {"message": message}).tojson()

    def _drop_abandoned(self) -> None:
        for descriptor, _ in self._hangups.poll(0):
            if task := self._connections.get(descriptor):
                task.cancel()


def _encode(reply: object) -> bytes:
    return msgspec.json.encode(reply) + b"\0"
