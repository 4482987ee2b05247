"""Ends a request whose client has gone or whose daemon stops, and keeps quiet streams alive.

Falcon notices neither until a handler next has something to send, which for an idle chat is never.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import msgspec
from falcon import HTTPError
from falcon.asgi import Request, Response

from harnessd.frontend.frames import Json

Receive = Callable[[], Awaitable[Json]]
Send = Callable[[Json], Awaitable[None]]

# A file of 20 MiB in base64, and some text.
MAX_BODY_BYTES = 30 * 1024 * 1024
# Within the five seconds after which httpx, and so the A2A SDK's client, gives up by default.
HEARTBEAT_SECONDS = 2.0
# For a request's whole head, and for each piece of its body.
PATIENCE_SECONDS = 15.0
_GRACE_SECONDS = 2.0
_EVENT_STREAM = "text/event-stream"


async def read_body(request: Request) -> bytes:
    _check_size(request.content_length or 0)
    body = bytearray()
    try:
        async with asyncio.timeout(PATIENCE_SECONDS) as patience:
            async for piece in request.stream:
                body += piece
                _check_size(len(body))
                patience.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)
    except TimeoutError:
        raise HTTPError(
            408, description="the rest of the request did not come", headers={"Connection": "close"}
        ) from None
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPError(413, description=f"the request is over {MAX_BODY_BYTES >> 20} MiB")


def send_json(response: Response, value: object) -> None:
    response.content_type = "application/json"
    response.data = msgspec.json.encode(value)


async def send_events(
    response: Response,
    values: AsyncGenerator[Json, None],
    on_error: Callable[[Exception], Json],
    wrap: Callable[[Json], Json] = dict,
) -> None:
    """An error before the first value is raised. A later one is the stream's last event."""
    first = await anext(values)

    async def events() -> AsyncGenerator[bytes, None]:
        async with aclosing(values):
            yield _event(wrap(first))
            try:
                async for value in values:
                    yield _event(wrap(value))
            except Exception as error:
                yield _event(on_error(error))

    response.content_type = _EVENT_STREAM
    response.set_header("X-Accel-Buffering", "no")  # for nginx
    response.stream = events()


def _event(value: Json) -> bytes:
    return b"data: " + msgspec.json.encode(value) + b"\n\n"


class Requests:
    """ASGI middleware that keeps track of the open requests."""

    def __init__(self, app: Callable[..., Awaitable[None]], on_request: Callable[[], None]) -> None:
        self._app = app
        self._on_request = on_request
        self._open: set[_Exchange] = set()

    async def __call__(self, scope: Json, receive: Receive, send: Send) -> None:
        self._on_request()
        exchange = _Exchange(receive, send)
        self._open.add(exchange)
        try:
            await exchange.run(self._app, scope)
        finally:
            self._open.discard(exchange)

    async def stop(self) -> None:
        """Streams end now, as their clients reconnect. Other requests get a moment."""
        for exchange in self._open:
            if exchange.is_stream:
                exchange.handler.cancel()
        if handlers := [exchange.handler for exchange in self._open]:
            await asyncio.wait(handlers, timeout=_GRACE_SECONDS)
        for exchange in self._open:
            exchange.handler.cancel()


class _Exchange:
    handler: asyncio.Future[None]

    def __init__(self, receive: Receive, send: Send) -> None:
        self.is_stream = False
        self._started = self._finished = False
        self._receive = receive
        self._send = send
        self._watchers: list[asyncio.Task[None]] = []

    async def run(self, app: Callable[..., Awaitable[None]], scope: Json) -> None:
        self.handler = asyncio.ensure_future(app(scope, self._on_receive, self._on_send))
        try:
            await asyncio.wait([self.handler])
        finally:
            for task in (self.handler, *self._watchers):
                task.cancel()
        if not self.handler.cancelled():
            self.handler.result()
        if not self._started:
            await self._send({"type": "http.response.start", "status": 503, "headers": []})
        if not self._finished:
            await self._send({"type": "http.response.body"})

    async def _on_receive(self) -> Json:
        event = await self._receive()
        if event["type"] == "http.disconnect":
            self.handler.cancel()
        elif not event.get("more_body"):
            self._watchers.append(asyncio.create_task(self._end_on_disconnect()))
        return event

    async def _on_send(self, event: Json) -> None:
        await self._send(event)
        if event["type"] == "http.response.start":
            self._started = True
            if (b"content-type", _EVENT_STREAM.encode()) in event["headers"]:
                self.is_stream = True
                self._watchers.append(asyncio.create_task(self._send_heartbeats()))
        elif not event.get("more_body"):
            self._finished = True

    async def _end_on_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if not self._finished:
            self.handler.cancel()

    async def _send_heartbeats(self) -> None:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        while not self._finished:
            await self._send({"type": "http.response.body", "body": b":\n\n", "more_body": True})
            await asyncio.sleep(HEARTBEAT_SECONDS)
