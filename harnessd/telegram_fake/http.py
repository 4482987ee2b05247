"""The Bot API over HTTP: an ASGI application on uvicorn's httptools protocol.

There are two routes and arguments are read in Telegram's own way, so no framework stands in between.
"""

import asyncio
import mmap
import socket
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from harnessd.service.lifecycle import STOP_SECONDS
from harnessd.telegram_fake.api import DROPPED, Api, Peer, Reply, refusal
from harnessd.telegram_fake.errors import ApiError, TooLarge
from harnessd.telegram_fake.methods.media import MAX_DOWNLOAD_BYTES
from harnessd.telegram_fake.multipart import Body
from harnessd.telegram_fake.request import MAX_ARGUMENT_BYTES, MAX_BODY_BYTES, decompress, read_params
from harnessd.telegram_fake.tokens import read_token
from harnessd.telegram_fake.world import World

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]

# Longer than clients keep idle connections, so that none is closed just as it is reused.
_KEEP_ALIVE_SECONDS = 600
_DOWNLOAD_CHUNK_BYTES = 256 * 1024
_LAST_REQUESTS_SECONDS = 1
_JSON = (b"content-type", b"application/json")
_NOT_FOUND = refusal(ApiError(404, "Not Found"))


class HungUp(Exception):
    """The client left before its request was whole."""


class Connection(HttpToolsProtocol, Peer):
    """Lets a request see its own connection, which a fault may drop."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"connection": self}

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.app_state = {}

    def has_gone(self) -> bool:
        return self.transport.is_closing()


class HttpServer:
    def __init__(self, world: World, api: Api, spool_dir: Path, on_request: Callable[[], None]) -> None:
        self._world = world
        self._api = api
        self._spool_dir = spool_dir
        self._on_request = on_request
        self._state = ServerState()
        self._servers: list[asyncio.Server] = []
        self._config = Config(
            self._serve,
            interface="asgi3",
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )

    @property
    def busy(self) -> bool:
        return bool(self._state.tasks)

    async def start(self, listeners: list[socket.socket]) -> None:
        loop = asyncio.get_running_loop()
        for listener in listeners:
            server = await loop.create_server(
                lambda: Connection(self._config, self._state, {}), sock=listener, backlog=socket.SOMAXCONN
            )
            self._servers.append(server)

    async def close(self) -> None:
        """Stop accepting, and answer every request that is under way or about to come."""
        for server in self._servers:
            server.close()
        await asyncio.sleep(0)
        loop = asyncio.get_running_loop()
        start = loop.time()
        while (self._state.connections or self._state.tasks) and loop.time() < start + STOP_SECONDS:
            await asyncio.sleep(0.01)
            for connection in list(self._state.connections):
                # One that was accepted but has not spoken yet gets a moment to do so.
                if getattr(connection, "cycle", None) or loop.time() > start + _LAST_REQUESTS_SECONDS:
                    connection.shutdown()

    async def _serve(self, scope: Event, receive: Receive, send: Send) -> None:
        self._on_request()
        path, connection = scope["path"], scope["state"]["connection"]
        reply: Reply | None = _NOT_FOUND
        if path.startswith("/bot"):
            reply = await self._call(path[4:], scope, receive, connection)
        elif path.startswith("/file/bot"):
            reply = await self._download(path[9:], send)
        if reply is None:
            return
        if reply.status == DROPPED:
            connection.transport.abort()
            while (await receive())["type"] != "http.disconnect":
                pass
            return
        headers = [_JSON, (b"content-length", b"%d" % len(reply.body))]
        if reply.retry_after:
            headers.append((b"retry-after", b"%d" % reply.retry_after))
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    async def _call(self, path: str, scope: Event, receive: Receive, peer: Peer) -> Reply | None:
        token_text, slash, name = path.partition("/")
        if not slash:
            return _NOT_FOUND
        name = name.removeprefix("test/")
        headers, token = dict(scope["headers"]), None
        try:
            token = read_token(token_text)
            event = await receive()
            whole = event["type"] == "http.request" and not event["more_body"]
            body = event["body"] if whole else await self._read_long_body(event, receive)
            if b"content-encoding" in headers:
                body = decompress(headers[b"content-encoding"].lower(), body)
            params = read_params(scope["query_string"], headers.get(b"content-type", b""), body)
        except ApiError as error:
            return await self._api.refuse(token, name, error)
        except HungUp:
            return None
        return await self._api.answer(token, name, params, peer)

    async def _read_long_body(self, event: Event, receive: Receive) -> Body:
        """Uploads pass through a nameless file, so that many at once do not fill the memory."""
        with tempfile.SpooledTemporaryFile(MAX_ARGUMENT_BYTES, dir=self._spool_dir) as spool:
            while True:
                if event["type"] != "http.request":
                    raise HungUp
                if spool.tell() + len(event["body"]) > MAX_BODY_BYTES:
                    raise TooLarge
                try:
                    spool.write(event["body"])
                    spool.flush()
                except OSError:
                    raise ApiError(500, "Internal Server Error: can't create temporary file") from None
                if not event["more_body"]:
                    break
                event = await receive()
            if spool.tell() > MAX_ARGUMENT_BYTES:
                return mmap.mmap(spool.fileno(), 0, prot=mmap.PROT_READ)
            spool.seek(0)
            return spool.read()

    async def _download(self, path: str, send: Send) -> Reply | None:
        token_text, _, file_path = path.partition("/")
        with ExitStack() as stack:
            try:
                bot = self._api.authorise(read_token(token_text))
                file = self._world.files.by_path(file_path.removeprefix("test/"), bot.key)
                if file is None or file.size > MAX_DOWNLOAD_BYTES:
                    return _NOT_FOUND
                source = stack.enter_context(self._world.files.path(file).open("rb"))
            except (ApiError, FileNotFoundError):
                return _NOT_FOUND
            headers = [(b"content-type", b"application/octet-stream"), (b"content-length", b"%d" % file.size)]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            while chunk := source.read(_DOWNLOAD_CHUNK_BYTES):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        return None
