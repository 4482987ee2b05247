"""One HTTP connection to the scripted model."""

import json
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import msgspec

from harnessd.testing.model import anthropic, openai, responses
from harnessd.testing.model.answer import Answer, fill_in
from harnessd.testing.model.director import Director
from harnessd.testing.model.request import Refusal, Request
from harnessd.testing.model.script import Reply
from harnessd.testing.model.speech import transcript

_MAX_BODY_BYTES = 64 * 1024 * 1024
_APIS: dict[str, tuple[Any, Any]] = {
    "messages": ("messages", anthropic),
    "responses": ("responses", responses),
}


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, host: str, port: int, director: Director, key: str) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.director = director
        self.key = key
        self.connections: set[socket.socket] = set()
        super().__init__((host, port), Handler)

    def stop(self) -> None:
        self.director.close()
        for connection in [self.socket, *self.connections]:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # also wakes the thread that waits on it
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(OSError):  # clients hang up when they are stopped
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Requests are recorded instead."""

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        self._api_name, self._api = _APIS.get(path.rstrip("/").rpartition("/")[2], ("chat", openai))
        try:
            self._route(path, self._read_body())
        except Refusal as refusal:
            self._send(refusal.status, self._api.error(str(refusal), refusal.status))

    do_POST = do_GET  # noqa: N815

    def _route(self, path: str, body: bytes) -> None:
        director = self.server.director
        match self.command, path.strip("/").split("/"):
            case "POST", [*_, "chat", "completions"] | [*_, "messages" | "responses"]:
                self._complete(body)
            case "POST", [*_, "audio", "transcriptions"]:
                self._check_key()
                self._send(200, {"text": transcript(self.headers.get("Content-Type", ""), body)})
            case "GET", [*_, "models"]:
                self._check_key()
                self._send(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})
            case "POST", ["release", *name]:
                director.release("".join(name))
                self._send(200, {})
            case "GET", ["requests"]:
                recorded = [msgspec.structs.replace(request, headers={}) for request in director.requests]
                self._send(200, msgspec.to_builtins(recorded))
            case _:
                raise Refusal(f"There is no {self.command} {path}", HTTPStatus.NOT_FOUND)

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal() or len(length) > 20:
            self.close_connection = True
            raise Refusal("Send a Content-Length", HTTPStatus.LENGTH_REQUIRED)
        if int(length) > _MAX_BODY_BYTES:
            self.close_connection = True
            raise Refusal(f"The body is over {_MAX_BODY_BYTES} bytes", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return self.rfile.read(int(length))

    def _check_key(self) -> None:
        key = self.server.key
        if (
            key
            and self.headers["Authorization"] != f"Bearer {key}"
            and key not in (self.headers["X-Api-Key"], self.headers["Api-Key"])
        ):
            raise Refusal("Incorrect API key", HTTPStatus.UNAUTHORIZED)

    def _complete(self, body: bytes) -> None:
        self._check_key()
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            request = Request(
                self.path, headers, msgspec.json.decode(body, type=dict[str, Any]), self._api_name
            )
            self._api.read(request)
            is_aside = anthropic.is_aside(request)
            answer = (
                fill_in(Reply("Scripted"), request, {}) if is_aside else self.server.director.answer(request)
            )
        except (
            msgspec.MsgspecError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
        ) as error:
            raise Refusal(f"Cannot read the request: {error}") from None
        self.server.director.pause(answer.reply.delay)
        self._send_answer(request, answer)

    def _send_answer(self, request: Request, answer: Answer) -> None:
        reply, words = answer.reply, self.server.director.words(answer)
        streaming = request.body.get("stream")
        headers = dict(reply.headers)
        if reply.retry_after is not None:
            headers["Retry-After"] = f"{reply.retry_after:g}"
        if reply.body is not None:
            self._send(reply.status, reply.body.encode(), headers)
        elif reply.status != 200 or (reply.error and not streaming):
            message = reply.error or f"Scripted error {reply.status}"
            self._send(reply.status, self._api.error(message, reply.status, reply.code), headers)
        elif reply.events is not None:
            self._stream((f"data: {data}\n\n" for data in reply.events), headers, reply.cut)
        elif streaming:
            self._stream(self._api.stream(request, answer, words), headers, reply.cut)
        elif reply.cut:
            self.close_connection = True
        else:
            self._send(200, self._api.whole(request, answer, words), headers)

    def _send(self, status: int, value: object, headers: Mapping[str, str] = {}) -> None:
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self._start(status, {"Content-Type": "application/json", "Content-Length": str(len(body)), **headers})
        self.wfile.write(body)

    def _stream(self, events: Iterable[str], headers: Mapping[str, str], cut: bool) -> None:
        self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", **headers})
        for event in events:
            data = event.encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {name.title(): value for name, value in headers.items()}.items():
            self.send_header(name, value)
        self.end_headers()
